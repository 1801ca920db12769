/* clonx bench */
#include "base/timing.h"
#include "cli/commands/bench/profile.h"
#include "cli/commands/common/inputs.h"
#include "cli/commands/common/trials.h"
#include "cli/terminal.h"

#include <math.h>

enum {
    PROGRESS_INTERVAL_MS = 200,
    MOST_RUNS = 1000,
    MOST_PROFILE_RUNS = 25,
    PROFILE_MS = 1000
};

/* A phase repeats until its time is up, within these counts. */
struct phase {
    const char *name;
    bool with_transfers;
    int least;
    int most;
    double milliseconds;
};

struct bench {
    struct cli *cli;
    struct model model;
    struct tensor_list inputs;
    struct tensor_list outputs;
    cJSON *report;
};

static bool run_with_transfers(struct bench *b)
{
    if (!model_set_inputs(b->cli, &b->model, &b->inputs) || !model_run(b->cli, &b->model))
        return false;
    for (int i = 0; i < b->outputs.count; i++) {
        const struct host_tensor *output = &b->outputs.items[i];
        if (!succeeded(b->cli, clonx_read_output(b->model.session, i, (void *)output->data,
                                                 host_tensor_bytes(output))))
            return false;
    }
    return true;
}

static bool repeat(struct bench *b, struct phase phase, struct samples *times)
{
    const double end = milliseconds_now() + phase.milliseconds;
    double next_progress = 0;
    *times = (struct samples){0};
    while (times->count < phase.least || (times->count < phase.most && milliseconds_now() < end)) {
        if (milliseconds_now() >= next_progress) {
            show_progress(b->cli, "%s: run %d", phase.name, times->count + 1);
            next_progress = milliseconds_now() + PROGRESS_INTERVAL_MS;
        }
        const double start = milliseconds_now();
        if (!(phase.with_transfers ? run_with_transfers(b) : model_run(b->cli, &b->model)))
            return false;
        const double elapsed = milliseconds_now() - start;
        list_push(b->cli->arena, times, elapsed);
    }
    return true;
}

static struct phase with_count(struct phase phase, int count)
{
    if (count >= 0) {
        phase.least = count;
        phase.most = count;
    }
    return phase;
}

static void add_time(struct bench *b, const char *key, double milliseconds)
{
    cJSON_AddNumberToObject(b->report, key, round(milliseconds * 1e6) / 1e6);
}

static bool measure_runs(struct bench *b)
{
    const struct phase warmup = {"warming up", false, 1, MOST_RUNS, 250};
    const struct phase timed = {"timing", false, 5, MOST_RUNS, 1000};
    struct samples times;
    if (!repeat(b, with_count(warmup, b->cli->args.warmup), &times))
        return false;
    cJSON_AddNumberToObject(b->report, "warmup", times.count);
    if (!repeat(b, with_count(timed, b->cli->args.runs), &times))
        return false;
    cJSON_AddNumberToObject(b->report, "runs", times.count);
    add_time(b, "median_ms", samples_median(&times));
    add_time(b, "min_ms", samples_quantile(&times, 0));
    add_time(b, "p99_ms", samples_quantile(&times, 0.99));

    const struct phase transfers = {"timing with transfers", true,
                                    times.count < 3 ? times.count : 3, times.count, 500};
    if (!model_read_outputs(b->cli, &b->model, &b->outputs) || !repeat(b, transfers, &times))
        return false;
    add_time(b, "with_transfers_ms", samples_median(&times));
    return true;
}

static void add_setting(struct bench *b)
{
    static const char *const keys[] = {"device",     "driver",         "plan",
                                       "tuned",      "rejected_plans", "precision",
                                       "from_cache", "kernels_built",  "kernels_from_binaries",
                                       "trials"};
    for (int i = 0; i < COUNT_OF(keys); i++)
        json_copy_field(b->report, b->model.description, keys[i]);
    if (json_field(b->model.description, "replaced_kernels"))
        json_copy_field(b->report, b->model.description, "replaced_kernels");
    if (b->model.is_onnx)
        json_copy_field(b->report, b->model.description, "bundle_from_cache");
    add_time(b, "load_ms", b->model.load_ms);
    cJSON *shapes = cJSON_AddObjectToObject(b->report, "shapes");
    for (int i = 0; i < b->inputs.count; i++) {
        const struct host_tensor *input = &b->inputs.items[i];
        cJSON *dims = cJSON_AddArrayToObject(shapes, input->name);
        for (int axis = 0; axis < input->rank; axis++)
            cJSON_AddItemToArray(dims, cJSON_CreateNumber((double)input->dims[axis]));
    }
}

static bool add_stats(struct bench *b)
{
    static const char *const keys[] = {"launches", "device_bytes", "weight_bytes",
                                       "intermediate_bytes"};
    cJSON *stats = NULL;
    if (!model_stats(b->cli, &b->model, &stats))
        return false;
    for (int i = 0; i < COUNT_OF(keys); i++)
        json_copy_field(b->report, stats, keys[i]);
    return true;
}

static bool add_profile(struct bench *b)
{
    const double affordable = fmax(PROFILE_MS / json_number(b->report, "median_ms"), 3);
    const double runs = fmin(fmin(affordable, MOST_PROFILE_RUNS), json_number(b->report, "runs"));
    return measure_profile(b->cli, &b->model, (int)runs,
                           cJSON_AddArrayToObject(b->report, "profile"));
}

static void print_setting(struct cli *cli, const cJSON *report)
{
    print_line(cli, "device    %s (driver %s)", json_text(report, "device"),
               json_text(report, "driver"));
    print_line(cli, "plan      %s, %s%s", json_text(report, "plan"), json_text(report, "precision"),
               cJSON_IsTrue(json_field(report, "tuned")) ? ", tuned" : "");
    print_trials(cli, "trial     ", report);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_field(report, "shapes"))
        print_line(cli, "input     %s [%s]", item->string, json_join(cli, item));
}

static void print_report(struct cli *cli, const cJSON *report)
{
    const int runs = (int)json_number(report, "runs");
    print_setting(cli, report);
    print_line(cli, "load      %.1f ms%s", json_number(report, "load_ms"),
               cJSON_IsTrue(json_field(report, "from_cache")) ? ", with cached kernels" : "");
    print_line(cli, "memory    %s, of which weights %s and intermediates %s",
               bytes_text(cli, json_number(report, "device_bytes")),
               bytes_text(cli, json_number(report, "weight_bytes")),
               bytes_text(cli, json_number(report, "intermediate_bytes")));
    print_line(cli, "launches  %.0f", json_number(report, "launches"));
    print_line(cli, "median    %.3f ms of %d run%s (min %.3f, p99 %.3f); %.3f ms with transfers",
               json_number(report, "median_ms"), runs, plural(runs), json_number(report, "min_ms"),
               json_number(report, "p99_ms"), json_number(report, "with_transfers_ms"));
    if (json_field(report, "profile"))
        print_profile(cli, json_field(report, "profile"));
}

static bool measure(struct bench *b)
{
    struct cli *cli = b->cli;
    if ((cli->args.trace && !check_may_write(cli, cli->args.trace)) ||
        !model_open(cli, cli->args.operands.items[0], true, &b->model) ||
        !read_inputs(cli, &b->model, &b->inputs) || !invent_inputs(cli, &b->model, &b->inputs) ||
        !model_set_inputs(cli, &b->model, &b->inputs) || !measure_runs(b))
        return false;
    add_setting(b); /* only now, as a run may change the plan */
    const bool times_kernels = cli->args.profile || cli->args.trace;
    return add_stats(b) && (!times_kernels || model_start_profiling(cli, &b->model, &b->inputs)) &&
           (!cli->args.profile || add_profile(b)) &&
           (!cli->args.trace || write_trace(cli, &b->model, cli->args.trace));
}

bool command_bench(struct cli *cli)
{
    struct bench b = {.cli = cli, .report = json_parse(cli->arena, "{}", NULL)};
    const bool ok = measure(&b);
    model_close(&b.model);
    if (ok && cli->args.json)
        print_json_text(cli, json_print(cli->arena, b.report));
    else if (ok)
        print_report(cli, b.report);
    return ok;
}
