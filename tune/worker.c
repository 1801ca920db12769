/* A worker process: it builds the trials that the tuner sends, checks their entrants' results, and
 * times them. */
#include "tune/tuner.h"

#include "base/json.h"
#include "base/timing.h"
#include "runtime/device/spares.h"
#include "runtime/model/model.h"
#include "tune/process.h"
#include "tune/race.h"

#include <math.h>
#include <stdio.h>

static const double least_microseconds = 0.2; /* a time of 0 would mean wrong results */

/* Does one job. */
struct runner {
    const struct parent *tuner;
    clonx_device *device;
    struct arena *arena;
    struct error *err;
    const struct job *job;
    clonx_model *model;
    clonx_session *session;
    uint32_t seed;
};

static bool is_ok(struct error *err, clonx_error *error)
{
    if (!error)
        return true;
    error_format(err, "%s", clonx_error_message(error));
    clonx_error_free(error);
    return false;
}

/* For an input of which only the shape counts. */
static bool set_shape(struct runner *r, int index, int rank, const int64_t *dims)
{
    const size_t bytes = (size_t)(rank == 1 ? dims[0] : dims[0] * dims[1]);
    const clonx_tensor zeros = {.size = sizeof zeros,
                                .dtype = CLONX_U8,
                                .rank = rank,
                                .bytes = bytes,
                                .dims = dims,
                                .host = arena_alloc(r->arena, bytes)};
    return is_ok(r->err, clonx_set_input(r->session, index, &zeros));
}

static void announce(struct runner *r, int entrant)
{
    parent_send(r->tuner, REPORT_RUNNING, &entrant, sizeof entrant);
}

static bool select_run(struct runner *r, int entrant, enum trial_mode mode)
{
    announce(r, entrant);
    return set_shape(r, TRIAL_SELECTOR, 2, (int64_t[]){1 + entrant, 1 + mode});
}

static bool change_seed(struct runner *r)
{
    r->seed++;
    const clonx_tensor seed = {
        .size = sizeof seed, .dtype = CLONX_I32, .bytes = sizeof r->seed, .host = &r->seed};
    return is_ok(r->err, clonx_set_input(r->session, TRIAL_SEED, &seed));
}

static bool start_session(struct runner *r)
{
    const clonx_session_options options = {.size = sizeof options, .flags = CLONX_PROFILE};
    bool ok = is_ok(r->err, clonx_session_create(r->model, &options, &r->session));
    for (int i = TRIAL_SEED + 1; ok && i < clonx_model_count(r->model, CLONX_INPUT); i++) {
        clonx_dim dim = {.size = sizeof dim};
        ok = is_ok(r->err, clonx_model_dim(r->model, CLONX_INPUT, i, 0, &dim)) &&
             set_shape(r, i, 1, &dim.typical);
    }
    return ok;
}

/* Infinite if there is a NaN. */
static bool read_largest(struct runner *r, int output, double *largest)
{
    clonx_tensor shape = {.size = sizeof shape};
    if (!is_ok(r->err, clonx_output_shape(r->session, output, &shape)))
        return false;
    float *values = arena_alloc(r->arena, shape.bytes);
    if (!is_ok(r->err, clonx_read_output(r->session, output, values, shape.bytes)))
        return false;
    *largest = 0;
    for (int64_t i = 0; i < shape.dims[0]; i++)
        *largest = isnan(values[i]) ? INFINITY : fmax(*largest, values[i]);
    return true;
}

/* Tries signed and positive data, as a logarithm or a ReLU hides much of either. */
static bool check_entrant(struct runner *r, int entrant, bool *is_right)
{
    bool saw_results = false;
    *is_right = true;
    for (int run = 0; run < 2; run++) {
        if (!change_seed(r) || !select_run(r, entrant, TRIAL_CHECK) ||
            !is_ok(r->err, clonx_run(r->session)))
            return false;
        for (int i = 0; i < r->job->store_count; i++) {
            const struct tolerance *allowed = &r->job->tolerances[i];
            double difference = 0;
            double magnitude = 0;
            if (!read_largest(r, i * TRIAL_OUTPUTS_PER_STORE + TRIAL_DIFFERENCES, &difference) ||
                !read_largest(r, i * TRIAL_OUTPUTS_PER_STORE + TRIAL_MAGNITUDES, &magnitude))
                return false;
            *is_right &= difference <= allowed->absolute + allowed->share * magnitude;
            saw_results |= magnitude > 0;
        }
    }
    return saw_results || error_set(r->err, "made-up data gives it no results to compare");
}

/* The challengers whose turn comes after `end_ms` leave the race, unless none would be left. */
static bool check_entrants(struct runner *r, struct race *race, double end_ms)
{
    for (int i = 0; i < race->count; i++) {
        if (!check_entrant(r, i, &race->is_right[i]))
            return false;
        if (i >= race->first_challenger && milliseconds_now() > end_ms)
            race->count = i + 1;
    }
    announce(r, 0);
    return race->is_right[0] || error_set(r->err, "its results change from run to run");
}

static bool time_entrant(void *runner, int entrant, double *microseconds)
{
    struct runner *r = runner;
    char *text = NULL;
    if (!select_run(r, entrant, TRIAL_COLD) || !is_ok(r->err, clonx_run(r->session)) ||
        !is_ok(r->err, clonx_session_stats(r->session, &text)))
        return false;
    const cJSON *stats = json_parse(r->arena, text, NULL);
    clonx_free(text);
    *microseconds = 0;
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, json_field(stats, "steps")) {
        const char *origin = cJSON_GetStringValue(json_field(step, "origins")->child);
        if (origin && is_entrant_origin(origin))
            *microseconds += json_number(step, "duration_ns") / 1e3;
    }
    *microseconds = fmax(*microseconds, least_microseconds);
    return true;
}

static bool measure(struct runner *r, struct result *result)
{
    struct race race = {r->job->count, r->job->first_challenger, time_entrant, .context = r};
    /* On a GPU, checks would disturb another worker's timing. On a CPU they are part of the build,
     * and often its longer part, since drivers finish compiling a kernel at its first launch. */
    const bool is_gpu = r->device->about.is_gpu;
    double ignored = 0;
    if (!start_session(r) ||
        (!is_gpu && (!check_entrants(r, &race, r->job->end_ms) || !time_entrant(r, 0, &ignored))))
        return false;
    parent_send(r->tuner, REPORT_WANTS_TURN, "", 0);
    parent_receive(r->tuner, r->arena);
    return (!is_gpu || check_entrants(r, &race, INFINITY)) && run_race(&race, r->arena, result);
}

static bool load_trial(struct runner *r, struct result *result)
{
    const struct message trial = parent_receive(r->tuner, r->arena);
    const clonx_model_options options = {
        .size = sizeof options,
        .flags = CLONX_BUILD_ALL | CLONX_NO_CACHE | CLONX_NO_WEIGHT_CHECKSUM,
        .plan = r->job->target >= 0 ? targets[r->job->target].name : NULL};
    if (!is_ok(r->err,
               clonx_model_open_memory(r->device, trial.data, trial.size, &options, &r->model)))
        return false;
    result->target = (int)(find_target(r->model->plan->target) - targets);
    return true;
}

static bool do_job(const struct parent *tuner, clonx_device *device, struct heap *heap,
                   struct error *err)
{
    struct arena arena = {.heap = heap};
    struct runner r = {tuner, device, &arena, err, .job = parent_receive(tuner, &arena).data};
    struct result result = {0};
    /* No seed recurs, so what an earlier trial left in memory is never right. */
    r.seed = (uint32_t)(uint64_t)(milliseconds_now() * 1e3);
    if (!load_trial(&r, &result) || (r.job->count > 0 && !measure(&r, &result)))
        return false;
    clonx_session_close(r.session);
    clonx_model_close(r.model);
    arena_free(&arena);
    parent_send(tuner, REPORT_DONE, &result, sizeof result);
    return true;
}

static void report_device(const struct parent *tuner, const struct clx_description *about)
{
    struct device_facts facts = {.is_gpu = about->is_gpu,
                                 .memory_bytes = (double)about->memory_bytes};
    (void)snprintf(facts.name, sizeof facts.name, "%s", about->name);
    (void)snprintf(facts.driver, sizeof facts.driver, "%s", about->driver);
    parent_send(tuner, REPORT_READY, &facts, sizeof facts);
}

/* The first failure ends the worker, since its context may be of no more use. */
bool serve_tuner(struct arena *arena, struct error *err)
{
    struct parent tuner;
    clonx_device *device = NULL;
    if (!parent_connect(&tuner, err))
        return false;
    if (is_ok(err, clonx_device_open(parent_receive(&tuner, arena).data, &device))) {
        device = clx_settle_device(device);
        device->build_threads = 1; /* other workers have the other cores */
        report_device(&tuner, &device->about);
        while (do_job(&tuner, device, arena->heap, err))
            continue;
    }
    return parent_send_failure(&tuner, err);
}
