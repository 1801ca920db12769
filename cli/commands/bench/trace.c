/* A profiled run as a timeline. */
#include "cli/commands/bench/profile.h"

#include <math.h>

enum {
    KERNELS_TRACK = 1,
    FIRST_LOOP_TRACK = 2
};

static cJSON *add_event(cJSON *events, const char *phase, const char *name, int track)
{
    cJSON *event = json_append_object(events);
    cJSON_AddStringToObject(event, "ph", phase);
    cJSON_AddStringToObject(event, "name", name);
    cJSON_AddNumberToObject(event, "pid", 1);
    cJSON_AddNumberToObject(event, "tid", track);
    cJSON_AddObjectToObject(event, "args");
    return event;
}

static void add_name(cJSON *events, const char *kind, int track, const char *name)
{
    cJSON_AddStringToObject(json_field(add_event(events, "M", kind, track), "args"), "name", name);
}

static void add_slice(struct cli *cli, cJSON *events, const cJSON *step, int track, double start_ns)
{
    const double ns = json_number(step, "duration_ns");
    cJSON *event = add_event(events, "X", json_text(step, "kernel"), track);
    cJSON_AddNumberToObject(event, "ts", start_ns / 1e3);
    cJSON_AddNumberToObject(event, "dur", ns / 1e3);
    cJSON *args = json_field(event, "args");
    cJSON_AddStringToObject(args, "nodes", json_join(cli, json_field(step, "origins")));
    json_copy_field(args, step, "launches");
    json_copy_field(args, step, "flops");
    json_copy_field(args, step, "bytes");
    cJSON_AddNumberToObject(args, "gflop_per_s", json_number(step, "flops") / fmax(ns, 1));
    cJSON_AddNumberToObject(args, "gb_per_s", json_number(step, "bytes") / fmax(ns, 1));
}

/* Slices on one track may not overlap. The launches of a step in a loop come summed, so each such
 * step has a track of its own. */
static void add_steps(struct cli *cli, cJSON *events, const cJSON *steps)
{
    int loop_track = FIRST_LOOP_TRACK;
    double end_ns = 0;
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, steps) {
        const double launches = json_number(step, "launches");
        if (launches > 1) {
            add_name(events, "thread_name", loop_track,
                     arena_printf(cli->arena, "sum of %.0f launches", launches));
            add_slice(cli, events, step, loop_track++, json_number(step, "start_ns"));
            continue;
        }
        const double start_ns = fmax(json_number(step, "start_ns"), end_ns);
        add_slice(cli, events, step, KERNELS_TRACK, start_ns);
        end_ns = start_ns + json_number(step, "duration_ns");
    }
}

bool write_trace(struct cli *cli, struct model *model, const char *path)
{
    cJSON *stats = NULL;
    if (!model_run(cli, model) || !model_stats(cli, model, &stats))
        return false;
    cJSON *trace = json_parse(cli->arena, "{}", NULL);
    cJSON *events = cJSON_AddArrayToObject(trace, "traceEvents");
    add_name(events, "process_name", KERNELS_TRACK, json_text(model->description, "device"));
    add_name(events, "thread_name", KERNELS_TRACK, "kernels");
    add_steps(cli, events, json_field(stats, "steps"));
    return json_write_file(cli, path, trace);
}
