/* Shares the time among the kernels' searches, and keeps the workers busy. */
#include "tune/tuner.h"

#include "base/os/system.h"
#include "base/timing.h"
#include "runtime/support/os.h"
#include "tune/search.h"

#include <math.h>

enum {
    MOST_CHALLENGERS = MAX_ENTRANTS - 2,
    OPERATIONS_PER_BYTE = 4,
    MOST_SITES_FOR_TARGET = 3,
    GRACE_MS = 3000, /* for the jobs that are under way when the time is up */
    SAVE_INTERVAL_MS = 500
};

static const double context_bytes = 512e6;
static const double packed_weight_bytes = 512e6; /* in one trial */
static const double cache_bytes = 64e6;          /* more than most last levels hold */

struct assignment {
    struct search *search;
    struct batch batch;
    double start_ms;
};

struct tuner {
    struct graph *g;
    const struct codegen_options *codegen;
    struct tuning_file *file;
    const struct tune_options *options;
    struct error *err;
    struct arena *scratch; /* emptied after each round of the search */
    struct pool pool;
    struct assignment assignments[MOST_WORKERS];
    const struct target *target; /* NULL until it is chosen */
    struct site_list sites;
    struct search *searches; /* by site */
    int64_t evicted_bytes;
    int jobs_given;
    double start_ms;
    double end_ms;
    double job_ms; /* of the last to succeed */
    double saved_ms;
    bool has_news;
};

static bool save_file(struct tuner *t)
{
    return t->options->save(t->options->context, t->file);
}

static bool save_now_and_then(struct tuner *t)
{
    if (!t->has_news || milliseconds_now() < t->saved_ms + SAVE_INTERVAL_MS)
        return true;
    t->has_news = false;
    t->saved_ms = milliseconds_now();
    return save_file(t);
}

/* The device gets a section of the file if it has none. NULL if there is no room for one. */
static cJSON *entries_for_device(struct tuner *t)
{
    const struct device_facts *device = &t->pool.device;
    cJSON *devices = json_field(t->file->root, "devices");
    cJSON *section = tuning_file_section(t->file, device->name, t->target->name);
    if (section) {
        json_set(section, "driver", cJSON_CreateString(device->driver));
    } else if (cJSON_GetArraySize(devices) < TUNING_FILE_MOST_DEVICES) {
        section = json_append_object(devices);
        cJSON_AddStringToObject(section, "name", device->name);
        cJSON_AddStringToObject(section, "driver", device->driver);
        cJSON_AddStringToObject(section, "target", t->target->name);
        cJSON_AddObjectToObject(section, "kernels");
    }
    return json_field(section, "kernels");
}

static void PRINTF_LIKE(2, 3) notify(const struct tuner *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    t->options->on_notice(t->options->context, arena_vprintf(t->scratch, format, args));
    va_end(args);
}

static struct tune_status status_of(const struct tuner *t)
{
    struct tune_status status = {t->pool.device.name, t->target->name, t->sites.count,
                                 .seconds = (milliseconds_now() - t->start_ms) / 1e3};
    for (const struct search *s = t->searches; s < t->searches + t->sites.count; s++) {
        const double microseconds = s->site->positions.count * s->default_microseconds;
        status.tried += s->finished;
        status.rejected += s->rejected;
        status.measured += microseconds > 0;
        status.improved += s->best != DEFAULT_SCHEDULE;
        status.default_microseconds += microseconds;
        status.tuned_microseconds += microseconds * s->best_ratio;
    }
    return status;
}

/* Schedules add in different orders, which may also tip a rounding to a narrow type. */
static struct tolerance tolerance_for(const struct node *node, enum dtype type)
{
    if (!dtype_is_float(type))
        return (struct tolerance){.absolute = node->kind != NODE_MAP && type != TYPE_BOOL &&
                                              dtype_bits(type) <= 8};
    double share = node->precision == PRECISION_FP32 ? 1e-4 : 2e-3;
    if (dtype_size(type) < sizeof(float))
        share += ldexp(1, -dtype_format(type)->fraction_bits);
    return (struct tolerance){.share = share};
}

/* Generates the trial and gives it to an idle worker. Until the target is chosen, a trial has a
 * plan for each that the options allow, and is only loaded. */
static bool send_job(struct tuner *t, int worker, const struct trial *trial, int first_challenger)
{
    LIST(const struct target *) plans = {0};
    for (const struct target *target = targets; target < targets + target_count; target++)
        if (t->target ? t->target == target : codegen_wants_target(t->g, t->codegen, target))
            list_push(t->scratch, &plans, target);
    struct pieces bundle;
    if (!write_trial(t->g, trial, plans.items, plans.count, t->scratch, &bundle, t->err))
        return false;
    const struct node *node = workload_end(&trial->workload);
    struct job *job =
        arena_alloc(t->scratch, sizeof *job + (size_t)node->stores.count * sizeof *job->tolerances);
    *job =
        (struct job){plans.count == 1 ? (int)(plans.items[0] - targets) : -1,
                     t->target ? trial->count : 0, first_challenger, t->end_ms, node->stores.count};
    for (int i = 0; i < node->stores.count; i++)
        job->tolerances[i] = tolerance_for(node, node->stores.items[i].target->type);
    pool_assign(&t->pool, worker, job, bundle);
    return true;
}

/* False if there is none yet. */
static bool await_outcome(struct tuner *t, struct outcome *outcome)
{
    if (!pool_await(&t->pool, t->scratch, outcome))
        return false;
    if (outcome->verdict && !outcome->had_job && (outcome->worker > 0 || t->target))
        notify(t, "tuning goes on with one process fewer: %s", outcome->cause);
    return true;
}

/* Before the search, the first worker does all that there is to do. */
static bool await_first_worker(struct tuner *t, struct outcome *outcome)
{
    while (!await_outcome(t, outcome) || outcome->worker != 0)
        continue;
    return !outcome->verdict || error_set(t->err, "%s", outcome->cause);
}

static bool ready_first_worker(struct tuner *t)
{
    struct outcome outcome;
    return pool_fill(&t->pool, t->err) &&
           (t->pool.workers[0].state == WORKER_IDLE || await_first_worker(t, &outcome));
}

/* As many as there are cores, and room for in half of the memory. */
static int count_workers(const struct tuner *t)
{
    double largest = 0;
    for (int i = 0; i < t->sites.count; i++)
        largest = fmax(largest, t->sites.items[i].bytes);
    const double host_bytes = (double)os_physical_memory();
    const double room =
        fmin(t->pool.device.memory_bytes, host_bytes) / 2 / (context_bytes + 3 * largest);
    return (int)fmax(1, fmin(fmin((double)clx_core_count(), MOST_WORKERS), room));
}

static double work_of(const struct site *site)
{
    return site->positions.count * (site->operations + OPERATIONS_PER_BYTE * site->bytes);
}

static const struct site *heaviest_site(const struct site_list *sites, double below)
{
    const struct site *heaviest = NULL;
    for (const struct site *site = sites->items; site < sites->items + sites->count; site++) {
        if (work_of(site) < below && (!heaviest || work_of(site) > work_of(heaviest)))
            heaviest = site;
    }
    return heaviest;
}

/* The target is the one whose plan the runtime takes for the heaviest kernel. */
static bool choose_target(struct tuner *t)
{
    const struct site *site = heaviest_site(&t->sites, INFINITY);
    for (int i = 0; site && i < MOST_SITES_FOR_TARGET && ready_first_worker(t); i++) {
        struct outcome outcome;
        if (send_job(t, 0, &(struct trial){site->workload, .count = 1}, 0) &&
            await_first_worker(t, &outcome)) {
            t->target = &targets[outcome.result.target];
            t->sites = find_sites(t->g, t->target);
            return true;
        }
        site = heaviest_site(&t->sites, work_of(site));
    }
    return false;
}

static bool meet_device(struct tuner *t)
{
    if (!ready_first_worker(t))
        return error_wrap(t->err, "tuning needs a device, though using a tuning file does not");
    t->pool.count = count_workers(t);
    /* Between two runs of a kernel, the model's other weights pass through the caches. */
    double weight_bytes = 0;
    for (int i = 0; i < t->sites.count; i++)
        weight_bytes += t->sites.items[i].positions.count * t->sites.items[i].weight_bytes;
    t->evicted_bytes = (int64_t)fmin(weight_bytes, cache_bytes);
    return choose_target(t) || error_wrap(t->err, "cannot tune on %s", t->pool.device.name);
}

static bool begin_searches(struct tuner *t)
{
    cJSON *entries = entries_for_device(t);
    if (!entries)
        return error_set(t->err, "%s: it has %d devices already; tune into another file",
                         t->file->name, TUNING_FILE_MOST_DEVICES);
    t->searches = arena_array(t->g->arena, (size_t)t->sites.count, sizeof *t->searches);
    for (int i = 0; i < t->sites.count; i++)
        search_begin(&t->searches[i], t->g, &t->sites.items[i], t->target, entries);
    return save_file(t);
}

/* The microseconds that a unit of work takes, in the kernels that have been measured. */
static double measured_pace(const struct tuner *t)
{
    double work = 0;
    for (const struct search *s = t->searches; s < t->searches + t->sites.count; s++)
        work += s->default_microseconds > 0 ? work_of(s->site) : 0;
    return work > 0 ? status_of(t).tuned_microseconds / work : 1;
}

/* A site's share of the model's time, less for each schedule that it has tried. */
static double promise_of(const struct search *s, double pace)
{
    const double microseconds =
        s->default_microseconds > 0
            ? s->site->positions.count * s->default_microseconds * s->best_ratio
            : work_of(s->site) * pace;
    return microseconds / pow(1 + (double)s->started / MOST_CHALLENGERS, 1.5);
}

static int most_challengers(const struct site *site)
{
    const double room = packed_weight_bytes / (site->weight_bytes + 1);
    return (int)fmax(1, fmin(MOST_CHALLENGERS, room));
}

/* From the most promising search that has something to try. */
static bool choose_assignment(struct tuner *t, struct assignment *a)
{
    const double pace = measured_pace(t);
    bool *has_declined = arena_array(t->scratch, (size_t)t->sites.count, sizeof *has_declined);
    for (;;) {
        a->search = NULL;
        for (int i = 0; i < t->sites.count; i++) {
            struct search *s = &t->searches[i];
            if (!has_declined[i] &&
                (!a->search || promise_of(s, pace) > promise_of(a->search, pace)))
                a->search = s;
        }
        if (!a->search ||
            search_next_batch(a->search, most_challengers(a->search->site), &a->batch))
            return a->search != NULL;
        has_declined[a->search - t->searches] = true;
    }
}

static void record(struct tuner *t, const struct outcome *outcome)
{
    const struct assignment *a = &t->assignments[outcome->worker];
    if (!search_record(a->search, &a->batch, outcome))
        notify(t, "cannot tune the kernel of %s: %s", a->search->origin, outcome->cause);
    if (!outcome->verdict)
        t->job_ms = milliseconds_now() - a->start_ms;
    t->has_news = true;
}

/* However short the time, each worker gets one job. */
static bool has_time_for_job(const struct tuner *t)
{
    return t->jobs_given < t->pool.count || milliseconds_now() + t->job_ms / 2 < t->end_ms;
}

/* Returns whether it has given one, or tried to. */
static bool give_job(struct tuner *t)
{
    const int worker = pool_find_idle(&t->pool);
    if (worker < 0 || !has_time_for_job(t) || !choose_assignment(t, &t->assignments[worker]))
        return false;
    struct assignment *a = &t->assignments[worker];
    struct trial trial = {a->search->site->workload, a->batch.count,
                          .evicted_bytes = t->evicted_bytes};
    for (int i = 1; i < trial.count; i++)
        trial.entrants[i] = &a->search->candidates.list.items[a->batch.candidates[i]].schedule;
    a->start_ms = milliseconds_now();
    t->jobs_given++;
    if (!send_job(t, worker, &trial, a->batch.first_challenger))
        record(t,
               &(struct outcome){worker, true, "failed", t->err->message, .culprit = NO_ENTRANT});
    return true;
}

/* A worker that is starting may get a job, unless one that is ready has found none. */
static bool has_work_left(const struct tuner *t)
{
    return pool_has_jobs(&t->pool) ||
           (pool_count(&t->pool, WORKER_STARTING) > 0 && pool_count(&t->pool, WORKER_IDLE) == 0 &&
            has_time_for_job(t));
}

static bool run_searches(struct tuner *t)
{
    const double last_ms = fmax(t->end_ms, milliseconds_now()) + GRACE_MS;
    while (milliseconds_now() < last_ms) {
        const struct tune_status status = status_of(t);
        struct outcome outcome;
        t->options->on_progress(t->options->context, &status);
        arena_free(t->scratch);
        if (!pool_fill(&t->pool, t->err))
            return false;
        if (give_job(t))
            continue;
        if (!has_work_left(t))
            return true;
        if (await_outcome(t, &outcome) && outcome.had_job)
            record(t, &outcome);
        if (!save_now_and_then(t))
            return false;
    }
    if (t->job_ms == 0)
        notify(t, "no trial finished in time; tune for longer");
    return true;
}

bool tune(struct compilation *c, const struct tune_options *options, struct tune_status *status)
{
    struct graph *g = first_graph(&c->forms);
    const double now = milliseconds_now();
    struct arena scratch = {.heap = g->arena->heap};
    /* Until the device is known, any target's sites give the scale of the model. */
    struct tuner t = {g,
                      &c->options.codegen,
                      &c->tuning,
                      options,
                      c->err,
                      &scratch,
                      .pool = {options->device ? options->device : "", .count = 1},
                      .sites = find_sites(g, &targets[0]),
                      .start_ms = now,
                      .end_ms = now + 1e3 * options->seconds};
    const bool ok =
        t.sites.count == 0 || (meet_device(&t) && begin_searches(&t) && run_searches(&t));
    children_stop(t.pool.processes, t.pool.count);
    arena_free(&scratch);
    *status = ok && t.target ? status_of(&t) : (struct tune_status){0};
    return ok && save_file(&t);
}
