#include "cli/commands/bench/profile.h"

#include "base/timing.h"
#include "cli/terminal.h"

#include <string.h>

static void add_durations(struct cli *cli, const cJSON *stats, struct samples *times, int count)
{
    const cJSON *steps = json_field(stats, "steps");
    const cJSON *step = steps ? steps->child : NULL;
    for (int i = 0; i < count; i++) {
        list_push(cli->arena, &times[i], json_number(step, "duration_ns"));
        step = step ? step->next : NULL;
    }
}

static double ratio(double amount, double whole)
{
    return whole > 0 ? amount / whole : 0;
}

static void add_rows(const cJSON *stats, struct samples *times, int count, cJSON *rows)
{
    double total_ns = 0;
    for (int i = 0; i < count; i++)
        total_ns += samples_median(&times[i]);
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, json_field(stats, "steps")) {
        const double ns = samples_median(times++);
        cJSON *row = json_append_object(rows);
        json_copy_field(row, step, "kernel");
        cJSON_AddNumberToObject(row, "ms", ns / 1e6);
        cJSON_AddNumberToObject(row, "share", ratio(ns, total_ns));
        json_copy_field(row, step, "launches");
        json_copy_field(row, step, "flops");
        json_copy_field(row, step, "bytes");
        cJSON_AddNumberToObject(row, "gflop_per_s", ratio(json_number(step, "flops"), ns));
        cJSON_AddNumberToObject(row, "gb_per_s", ratio(json_number(step, "bytes"), ns));
        cJSON_AddItemToObject(row, "nodes", cJSON_Duplicate(json_field(step, "origins"), true));
    }
}

bool measure_profile(struct cli *cli, struct model *model, int runs, cJSON *rows)
{
    cJSON *stats = NULL;
    if (!model_stats(cli, model, &stats))
        return false;
    const int count = cJSON_GetArraySize(json_field(stats, "steps"));
    struct samples *times = arena_array(cli->arena, (size_t)count, sizeof *times);
    for (int run = 0; run < runs; run++) {
        show_progress(cli, "profiling: run %d of %d", run + 1, runs);
        if (!model_run(cli, model) || !model_stats(cli, model, &stats))
            return false;
        add_durations(cli, stats, times, count);
    }
    add_rows(stats, times, count, rows);
    return true;
}

void print_profile(struct cli *cli, const cJSON *rows)
{
    int width = (int)strlen("kernel");
    double total_ms = 0;
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, rows) {
        const int length = (int)strlen(json_text(row, "kernel"));
        width = length > width ? length : width;
        total_ms += json_number(row, "ms");
    }
    print_blank_line(cli);
    print_line(cli, "%-*s %10s %6s %9s %8s  %s", width, "kernel", "ms", "share", "GFLOP/s", "GB/s",
               "nodes");
    cJSON_ArrayForEach (row, rows)
        print_line(cli, "%-*s %10.4f %5.1f%% %9.1f %8.1f  %s", width, json_text(row, "kernel"),
                   json_number(row, "ms"), 100 * json_number(row, "share"),
                   json_number(row, "gflop_per_s"), json_number(row, "gb_per_s"),
                   json_join(cli, json_field(row, "nodes")));
    print_line(cli, "%-*s %10.4f", width, "total", total_ms);
}
