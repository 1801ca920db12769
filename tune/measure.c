#include "tune/measure.h"

#include "runtime/device/spares.h"
#include "tune/race.h"
#include "tune/workers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_CREDIBLE_NS = 200,
    CHAIN_MICROSECONDS = 2000,
    LONGEST_CHAIN = 64
};

struct runner {
    struct cli *cli;
    const struct job *job;
    struct pulse *pulse;
    struct model model;
    uint32_t seed;
    int chain; /* the runs in one reading of the clock; 0 to use the driver's events */
};

static bool set_input(struct runner *r, int index, const clonx_tensor *tensor)
{
    return succeeded(r->cli, clonx_set_input(r->model.session, index, tensor));
}

static bool select_run(struct runner *r, int entrant, enum trial_mode mode)
{
    static const char zeros[MAX_ENTRANTS * TRIAL_MODES];
    const int64_t dims[] = {1 + entrant, 1 + mode};
    const clonx_tensor selector = {.size = sizeof selector,
                                   .dtype = CLONX_U8,
                                   .rank = 2,
                                   .bytes = (uint64_t)(dims[0] * dims[1]),
                                   .dims = dims,
                                   .host = zeros};
    r->pulse->entrant = entrant;
    r->pulse->runs++;
    return set_input(r, TRIAL_SELECTOR, &selector);
}

static bool change_seed(struct runner *r)
{
    r->seed++;
    const clonx_tensor seed = {
        .size = sizeof seed, .dtype = CLONX_I32, .bytes = sizeof r->seed, .host = &r->seed};
    return set_input(r, TRIAL_SEED, &seed);
}

static bool set_typical_sizes(struct runner *r)
{
    for (int i = TRIAL_SEED + 1; i < r->model.inputs.count; i++) {
        const cJSON *port = cJSON_GetArrayItem(json_field(r->model.description, "inputs"), i);
        const int64_t size = (int64_t)json_field(port, "typical_shape")->child->valuedouble;
        const clonx_tensor tensor = {.size = sizeof tensor,
                                     .dtype = CLONX_U8,
                                     .rank = 1,
                                     .bytes = (uint64_t)size,
                                     .dims = &size,
                                     .host = arena_alloc(r->cli->arena, (size_t)size)};
        if (!set_input(r, i, &tensor))
            return false;
    }
    return true;
}

/* Infinite if there is a NaN. */
static bool read_largest(struct runner *r, int output, double *largest)
{
    clonx_tensor shape = {.size = sizeof shape};
    if (!succeeded(r->cli, clonx_output_shape(r->model.session, output, &shape)))
        return false;
    float *values = arena_alloc(r->cli->arena, shape.bytes);
    if (!succeeded(r->cli, clonx_read_output(r->model.session, output, values, shape.bytes)))
        return false;
    *largest = 0;
    for (int64_t i = 0; i < shape.dims[0]; i++)
        *largest = isnan(values[i]) ? INFINITY : fmax(*largest, values[i]);
    return true;
}

/* Schedules add in different orders, which may also tip a rounding to a narrow type. */
static double allowed_difference(const struct node *node, enum dtype type, double magnitude)
{
    if (!dtype_is_float(type))
        return node->kind != NODE_MAP && type != TYPE_BOOL && dtype_bits(type) <= 8;
    double share = node->precision == PRECISION_FP32 ? 1e-4 : 2e-3;
    if (dtype_size(type) < sizeof(float))
        share += ldexp(1, -dtype_format(type)->fraction_bits);
    return share * magnitude;
}

/* Tries signed and positive data, as a logarithm or a ReLU hides much of either. */
static bool check_entrant(struct runner *r, int entrant, bool *is_right)
{
    const struct node *node = workload_end(&r->job->workload);
    bool saw_results = false;
    *is_right = true;
    for (int run = 0; run < 2; run++) {
        if (!change_seed(r) || !select_run(r, entrant, TRIAL_CHECK) ||
            !model_run(r->cli, &r->model))
            return false;
        for (int i = 0; i < node->stores.count; i++) {
            double difference = 0;
            double magnitude = 0;
            if (!read_largest(r, i * TRIAL_OUTPUTS_PER_STORE + TRIAL_DIFFERENCES, &difference) ||
                !read_largest(r, i * TRIAL_OUTPUTS_PER_STORE + TRIAL_MAGNITUDES, &magnitude))
                return false;
            *is_right &= difference <=
                         allowed_difference(node, node->stores.items[i].target->type, magnitude);
            saw_results |= magnitude > 0;
        }
    }
    return saw_results || error_set(r->cli->err, "made-up data gives it no results to compare");
}

static bool check_entrants(struct runner *r, struct race *race)
{
    for (int i = 0; i < r->job->count; i++) {
        if (!check_entrant(r, i, &race->is_right[i]))
            return false;
    }
    r->pulse->entrant = 0;
    return race->is_right[0] || error_set(r->cli->err, "its results change from run to run");
}

static bool time_by_events(struct runner *r, int entrant, double *microseconds)
{
    cJSON *stats = NULL;
    if (!select_run(r, entrant, TRIAL_COLD) || !model_run(r->cli, &r->model) ||
        !model_stats(r->cli, &r->model, &stats))
        return false;
    *microseconds = 0;
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, json_field(stats, "steps")) {
        const char *origin = cJSON_GetStringValue(json_field(step, "origins")->child);
        if (origin && is_entrant_origin(origin))
            *microseconds += json_number(step, "duration_ns") / 1e3;
    }
    cJSON_Delete(stats);
    return true;
}

static bool time_by_clock(struct runner *r, int entrant, double *microseconds)
{
    if (!select_run(r, entrant, TRIAL_ALONE))
        return false;
    const double start = milliseconds_now();
    for (int i = 0; i < r->chain; i++) {
        if (!succeeded(r->cli, clonx_enqueue(r->model.session, NULL, NULL)))
            return false;
    }
    const bool ok = succeeded(r->cli, clonx_wait(r->model.session, -1));
    *microseconds = (milliseconds_now() - start) * 1e3 / r->chain;
    return ok;
}

static bool time_entrant(void *runner, int entrant, double *microseconds)
{
    struct runner *r = runner;
    const bool ok = (r->chain > 0 ? time_by_clock : time_by_events)(r, entrant, microseconds);
    *microseconds = fmax(*microseconds, LEAST_CREDIBLE_NS / 1e3);
    return ok;
}

/* Some drivers' events hold dummy times. */
static bool choose_clock(struct runner *r)
{
    const double start = milliseconds_now();
    double microseconds = 0;
    if (!time_by_events(r, 0, &microseconds))
        return false;
    if (microseconds * 1e3 >= LEAST_CREDIBLE_NS &&
        microseconds <= (milliseconds_now() - start) * 1e3)
        return true;
    r->chain = 2;
    if (!time_by_clock(r, 0, &microseconds))
        return false;
    r->chain = (int)fmin(ceil(CHAIN_MICROSECONDS / microseconds), LONGEST_CHAIN);
    return true;
}

static bool measure(const struct workshop *shop, struct runner *r, struct outcome *outcome)
{
    struct race race = {r->job->count, r->job->first_challenger, time_entrant, .context = r};
    if (!model_start_session(r->cli, &r->model, CLONX_PROFILE) || !set_typical_sizes(r))
        return false;
    /* On a GPU, checks would disturb another worker's timing. On a CPU they are part of the build,
     * since drivers finish compiling a kernel at its first launch. */
    const bool is_gpu = clx_current_device(r->cli->device)->about.is_gpu;
    double ignored = 0;
    if (!is_gpu && (!check_entrants(r, &race) || !time_by_events(r, 0, &ignored)))
        return false;
    await_turn(shop->socket);
    return (!is_gpu || check_entrants(r, &race)) && choose_clock(r) &&
           run_race(&race, r->cli->arena, outcome);
}

static bool open_trial(const struct workshop *shop, struct runner *r)
{
    const struct job *job = r->job;
    struct trial trial = {job->workload, job->count, .evicted_bytes = job->evicted_bytes};
    for (int i = 1; i < job->count; i++)
        trial.entrants[i] = &job->schedules[i];
    LIST(const struct target *) wanted = {0};
    for (int i = 0; i < target_count; i++) {
        if (job->target ? job->target == &targets[i]
                        : codegen_wants_target(shop->g, shop->options, &targets[i]))
            list_push(r->cli->arena, &wanted, &targets[i]);
    }
    struct pieces pieces;
    if (!write_trial(shop->g, &trial, wanted.items, wanted.count, r->cli->arena, &pieces,
                     r->cli->err))
        return false;
    const struct bytes bundle = pieces_join(r->cli->arena, pieces);
    const clonx_model_options options = {.size = sizeof options,
                                         .flags = CLONX_BUILD_ALL | CLONX_NO_CACHE |
                                                  CLONX_NO_WEIGHT_CHECKSUM,
                                         .plan = wanted.count == 1 ? wanted.items[0]->name : NULL};
    return model_load(r->cli, &r->model, (const char *)bundle.data, bundle.size, &options);
}

static void describe_device(const struct clx_description *about, struct device_facts *facts)
{
    (void)snprintf(facts->name, sizeof facts->name, "%s", about->name);
    (void)snprintf(facts->driver, sizeof facts->driver, "%s", about->driver);
    facts->is_gpu = about->is_gpu;
    facts->memory_bytes = (double)about->memory_bytes;
}

bool do_job(const struct workshop *shop, const struct job *job, struct outcome *outcome)
{
    clonx_device *device = clx_settle_device(shop->cli->device);
    device->build_threads = 1; /* other workers have the other cores */
    describe_device(&device->about, &outcome->device);
    if (job->kind == JOB_DESCRIBE_DEVICE)
        return true;
    /* No seed recurs, so what an earlier trial left in memory is never right. */
    struct runner r = {shop->cli,
                       job,
                       shop->pulse,
                       {.path = "a trial"},
                       .seed = (uint32_t)(uint64_t)(milliseconds_now() * 1e3)};
    const bool ok =
        open_trial(shop, &r) && (job->kind != JOB_MEASURE || measure(shop, &r, outcome));
    outcome->target = find_target(json_text(r.model.description, "plan"));
    model_close(&r.model);
    return ok;
}
