/* Shares the time among the sites, and keeps the workers busy. */
#include "tune/tuner.h"

#include "cli/terminal.h"
#include "runtime/support/os.h"
#include "tune/search.h"
#include "tune/workers.h"

#include <math.h>
#include <unistd.h>

enum {
    MOST_CHALLENGERS = MAX_ENTRANTS - 2,
    OPERATIONS_PER_BYTE = 4,
    MOST_SITES_FOR_TARGET = 3,
    GRACE_MS = 3000,
    SAVE_INTERVAL_MS = 500,
    LOG_INTERVAL_MS = 10000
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
    struct cli *cli;
    struct graph *g;
    struct site_list sites;
    struct tuning_file *file;
    struct workers workers;
    struct assignment assignments[MAX_WORKERS];
    struct device_facts device;
    const struct target *target;
    struct search *searches; /* by site */
    int64_t evicted_bytes;
    double start_ms;
    double end_ms;
    double job_ms; /* of the last to succeed */
    double saved_ms;
    double logged_ms;
    bool has_news;
};

/* Of the sites that have been measured. */
struct totals {
    int sites;
    int improved;
    int tried;
    int rejected;
    double work;
    double default_microseconds;
    double tuned_microseconds;
};

static double work_of(const struct site *site)
{
    return site->positions.count * (site->operations + OPERATIONS_PER_BYTE * site->bytes);
}

static struct totals add_up(const struct tuner *t)
{
    struct totals totals = {0};
    for (const struct search *s = t->searches; s < t->searches + t->sites.count; s++) {
        const double microseconds = s->site->positions.count * s->default_microseconds;
        totals.sites += microseconds > 0;
        totals.improved += s->best != DEFAULT_SCHEDULE;
        totals.tried += s->finished;
        totals.rejected += s->rejected;
        totals.work += microseconds > 0 ? work_of(s->site) : 0;
        totals.default_microseconds += microseconds;
        totals.tuned_microseconds += microseconds * s->best_ratio;
    }
    return totals;
}

static bool ask(struct tuner *t, const struct job *job, struct outcome *outcome)
{
    if (!workers_assign(&t->workers, 0, job))
        return false;
    while (workers_poll(&t->workers, outcome) < 0)
        continue;
    return outcome->status == JOB_DONE || error_set(t->cli->err, "%s", outcome->message);
}

/* As many as there are cores, and room for in half of the memory. */
static int count_workers(const struct tuner *t)
{
    double largest = 0;
    for (int i = 0; i < t->sites.count; i++)
        largest = fmax(largest, t->sites.items[i].bytes);
    const double host_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double room =
        fmin(t->device.memory_bytes, host_bytes) / 2 / (context_bytes + 3 * largest);
    return (int)fmax(1, fmin(fmin((double)clx_core_count(), MAX_WORKERS), room));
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
    for (int i = 0; site && i < MOST_SITES_FOR_TARGET; i++) {
        const struct job job = {JOB_CHOOSE_TARGET, .workload = site->workload, .count = 1};
        struct outcome outcome;
        if (ask(t, &job, &outcome)) {
            t->target = outcome.target;
            t->sites = find_sites(t->g, t->target);
            return true;
        }
        site = heaviest_site(&t->sites, work_of(site));
    }
    return false;
}

static bool meet_device(struct tuner *t)
{
    struct outcome outcome;
    show_progress(t->cli, "tuning: opening the device");
    if (!ask(t, &(struct job){.kind = JOB_DESCRIBE_DEVICE}, &outcome))
        return error_wrap(t->cli->err, "--tune needs a device, which --tuning FILE alone does not");
    t->device = outcome.device;
    t->workers.count = count_workers(t);
    t->workers.builds_disturb_timing = !t->device.is_gpu;
    /* Between two runs of a kernel, the model's other weights pass through the caches. */
    double weight_bytes = 0;
    for (int i = 0; i < t->sites.count; i++)
        weight_bytes += t->sites.items[i].positions.count * t->sites.items[i].weight_bytes;
    t->evicted_bytes = (int64_t)fmin(weight_bytes, cache_bytes);
    return (workers_start_all(&t->workers) && choose_target(t)) ||
           error_wrap(t->cli->err, "cannot tune on %s", t->device.name);
}

/* The device gets a section of the file if it has none. NULL if there is no room for one. */
static cJSON *entries_for_device(struct tuner *t)
{
    cJSON *devices = json_field(t->file->root, "devices");
    cJSON *section = tuning_file_section(t->file, t->device.name, t->target->name);
    if (!section && cJSON_GetArraySize(devices) < TUNING_FILE_MOST_DEVICES) {
        section = json_append_object(devices);
        cJSON_AddStringToObject(section, "name", t->device.name);
        cJSON_AddStringToObject(section, "driver", t->device.driver);
        cJSON_AddStringToObject(section, "target", t->target->name);
        cJSON_AddObjectToObject(section, "kernels");
    } else if (section) {
        json_set(section, "driver", cJSON_CreateString(t->device.driver));
    }
    return json_field(section, "kernels");
}

static bool begin_searches(struct tuner *t)
{
    cJSON *entries = entries_for_device(t);
    if (!entries)
        return error_set(t->cli->err, "%s: it has %d devices already; tune into another file",
                         t->file->name, TUNING_FILE_MOST_DEVICES);
    t->searches = arena_array(t->cli->arena, (size_t)t->sites.count, sizeof *t->searches);
    for (int i = 0; i < t->sites.count; i++)
        search_begin(&t->searches[i], t->cli, t->g, &t->sites.items[i], t->target, entries);
    return json_write_file(t->cli, t->file->name, t->file->root);
}

/* A site's share of the model's time, less for each schedule that it has tried. */
static double promise_of(const struct search *s, const struct totals *totals)
{
    const double pace = totals->work > 0 ? totals->tuned_microseconds / totals->work : 1;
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

static bool choose_assignment(struct tuner *t, struct assignment *a)
{
    const struct totals totals = add_up(t);
    struct arena scratch = {.heap = t->cli->arena->heap};
    bool *has_declined = arena_array(&scratch, (size_t)t->sites.count, sizeof *has_declined);
    for (;;) {
        a->search = NULL;
        for (int i = 0; i < t->sites.count; i++) {
            struct search *s = &t->searches[i];
            if (!has_declined[i] &&
                (!a->search || promise_of(s, &totals) > promise_of(a->search, &totals)))
                a->search = s;
        }
        if (!a->search ||
            search_next_batch(a->search, most_challengers(a->search->site), &a->batch))
            break;
        has_declined[a->search - t->searches] = true;
    }
    arena_free(&scratch);
    return a->search != NULL;
}

static struct job job_for(const struct tuner *t, const struct assignment *a)
{
    struct job job = {
        JOB_MEASURE,      t->target,      a->search->site->workload,
        t->evicted_bytes, a->batch.count, .first_challenger = a->batch.first_challenger};
    for (int i = 1; i < job.count; i++)
        job.schedules[i] = a->search->candidates.list.items[a->batch.candidates[i]].schedule;
    return job;
}

/* However short the time, each worker gets one job. */
static bool hand_out_jobs(struct tuner *t, bool is_first)
{
    while (is_first || milliseconds_now() + t->job_ms / 2 < t->end_ms) {
        const int worker = workers_find_idle(&t->workers);
        if (worker < 0 || !choose_assignment(t, &t->assignments[worker]))
            break;
        const struct job job = job_for(t, &t->assignments[worker]);
        t->assignments[worker].start_ms = milliseconds_now();
        if (!workers_assign(&t->workers, worker, &job))
            return false;
    }
    return true;
}

static void collect(struct tuner *t)
{
    struct outcome outcome;
    const int worker = workers_poll(&t->workers, &outcome);
    if (worker < 0)
        return;
    const struct assignment *a = &t->assignments[worker];
    search_record(a->search, &a->batch, &outcome);
    if (outcome.status == JOB_NO_DEVICE)
        print_notice(t->cli, "tuning goes on with one process fewer: %s", outcome.message);
    if (outcome.status == JOB_DONE)
        t->job_ms = milliseconds_now() - a->start_ms;
    t->has_news = true;
}

static double percent_saved(const struct totals *totals)
{
    return totals->sites > 0 ? 100 * (1 - totals->tuned_microseconds / totals->default_microseconds)
                             : 0;
}

static void report_progress(struct tuner *t)
{
    const struct totals totals = add_up(t);
    char text[128];
    (void)snprintf(text, sizeof text, "tuning: %.0f of %d s, %d schedules tried, %.1f%% saved",
                   (milliseconds_now() - t->start_ms) / 1e3, t->cli->args.tune_seconds,
                   totals.tried, percent_saved(&totals));
    show_progress(t->cli, "%s", text);
    if (!t->cli->progress_shown && milliseconds_now() > t->logged_ms + LOG_INTERVAL_MS) {
        print_notice(t->cli, "%s", text);
        t->logged_ms = milliseconds_now();
    }
}

static bool save_now_and_then(struct tuner *t)
{
    if (!t->has_news || milliseconds_now() < t->saved_ms + SAVE_INTERVAL_MS)
        return true;
    t->has_news = false;
    t->saved_ms = milliseconds_now();
    return json_write_file(t->cli, t->file->name, t->file->root);
}

/* Jobs that are under way may overrun a little, or as much as it takes to finish one. */
static bool is_overdue(const struct tuner *t)
{
    return t->job_ms > 0 && milliseconds_now() > t->end_ms + GRACE_MS;
}

static bool run_searches(struct tuner *t)
{
    print_notice(t->cli, "tuning %d kernel%s on %s (target %s) for up to %d s, into %s",
                 t->sites.count, plural(t->sites.count), t->device.name, t->target->name,
                 t->cli->args.tune_seconds, t->file->name);
    bool ok = hand_out_jobs(t, true);
    while (ok && workers_are_busy(&t->workers) && !is_overdue(t)) {
        report_progress(t);
        collect(t);
        ok = hand_out_jobs(t, false) && save_now_and_then(t);
    }
    return ok && json_write_file(t->cli, t->file->name, t->file->root);
}

static void print_summary(const struct tuner *t)
{
    const struct totals totals = add_up(t);
    print_line(t->cli, "tried %d schedule%s in %.0f s, and rejected %d as wrong or failing",
               totals.tried, plural(totals.tried), (milliseconds_now() - t->start_ms) / 1e3,
               totals.rejected);
    print_line(t->cli, "improved %d of the %d kernel%s measured: together %.3f ms, from %.3f ms",
               totals.improved, totals.sites, plural(totals.sites), totals.tuned_microseconds / 1e3,
               totals.default_microseconds / 1e3);
    print_line(t->cli, "wrote %s", t->file->name);
}

bool tune(struct cli *cli, struct graph *g, const struct codegen_options *options,
          struct tuning_file *file)
{
    /* Until the device is known, any target's sites give the scale of the model. */
    const struct site_list sites = find_sites(g, &targets[0]);
    if (sites.count == 0) {
        print_notice(cli, "the model has no kernel that can be tuned");
        return json_write_file(cli, file->name, file->root);
    }
    const double now = milliseconds_now();
    struct tuner t = {cli,
                      g,
                      sites,
                      file,
                      .workers = {{cli, g, options, -1}, .count = 1},
                      .start_ms = now,
                      .end_ms = now + 1e3 * cli->args.tune_seconds,
                      .logged_ms = now};
    const bool ok = meet_device(&t) && begin_searches(&t) && run_searches(&t);
    workers_stop(&t.workers);
    if (ok)
        print_summary(&t);
    return ok;
}
