/* clonx devices --bench. Its report is meant to be sent to strangers, so it holds no path, name or
 * setting of the user's. */
#include "cli/commands/devices/devices.h"
#include "cli/commands/devices/probes.h"
#include "cli/terminal.h"

#include <string.h>

enum {
    BUDGET_MS = 60000 /* after this, no further measurement starts */
};

struct bench {
    struct cli *cli;
    struct errand errand;
    cJSON *report;
    double deadline;
    int failures;
};

/* What a driver prints may name the user's folders, so a reason ends before any path. */
static const char *public_part(struct cli *cli, const char *reason)
{
    size_t length = strcspn(reason, "\n/\\~");
    if (reason[length] && reason[length] != '\n')
        while (length > 0 && reason[length] != ' ')
            length--;
    return arena_printf(cli->arena, "%.*s%s", (int)length, reason, reason[length] ? " ..." : "");
}

void hide_private_parts(struct cli *cli, cJSON *device)
{
    cJSON *trial = NULL;
    cJSON_ArrayForEach (trial, json_field(device, "trials"))
        json_set(trial, "reason", cJSON_CreateString(public_part(cli, json_text(trial, "reason"))));
}

static void print_measurement(struct cli *cli, const struct probe *probe, const cJSON *item)
{
    const double rate = json_number(item, "rate");
    const double size = json_number(item, "size");
    const char *text;
    if (!has_result(item, "ok"))
        text = arena_printf(cli->arena, "%s: %s", json_text(item, "result"),
                            json_text(item, "reason"));
    else if (probe->kind == COPY)
        text = arena_printf(cli->arena, "%9.1f GB/s     copying %s", rate / 1e9,
                            bytes_text(cli, size * size * sizeof(float)));
    else if (probe->kind == LAUNCHES)
        text = arena_printf(cli->arena, "%9.1f us       each of %.0f in a row", 1e6 / rate, size);
    else
        text = arena_printf(cli->arena, "%9.1f %-8s a product of size %.0f in %.3g ms", rate / 1e9,
                            dtype_is_float(probe->sum) ? "GFLOP/s" : "GOP/s", size,
                            json_number(item, "run_ms"));
    print_line(cli, "   %-13s %-10s %s", json_text(item, "plan"), probe->name, text);
}

static void add_measurement(struct bench *b, struct task task, const cJSON *answer)
{
    static const char *const figures[] = {"size", "run_ms", "rate"};
    cJSON *item = json_append_object(json_field(b->report, "measurements"));
    cJSON_AddStringToObject(item, "name", probes[task.graph].name);
    cJSON_AddStringToObject(item, "plan", targets[task.target].name);
    json_copy_field(item, answer, "result");
    if (has_result(answer, "ok"))
        for (int i = 0; i < COUNT_OF(figures); i++)
            cJSON_AddNumberToObject(item, figures[i], four_digits(json_number(answer, figures[i])));
    else
        cJSON_AddStringToObject(item, "reason", public_part(b->cli, json_text(answer, "reason")));
    b->failures += has_result(answer, "failed");
    if (!b->cli->args.json)
        print_measurement(b->cli, &probes[task.graph], item);
}

/* Sets `*is_measured` if it gets a figure. Plans that are not for this device are left out of the
 * report, unless --plan names one. */
static bool measure(struct bench *b, int target, int probe, bool *is_measured)
{
    const bool is_forced = b->cli->args.plan;
    if (!wants_plan(b->cli, &targets[target]))
        return true;
    if (b->errand.last_tag == MESSAGE_HUNG || milliseconds_now() > b->deadline) {
        json_set(b->report, "finished", cJSON_CreateFalse());
        return true;
    }
    show_progress(b->cli, "plan %s: %s", targets[target].name, probes[probe].name);
    const struct task task = {MEASURE_PROBE, target, probe, !is_forced};
    const cJSON *answer = ask_child(b->cli, &b->errand, task);
    if (answer && (is_forced || !has_result(answer, "skipped")))
        add_measurement(b, task, answer);
    *is_measured = has_result(answer, "ok");
    return answer != NULL;
}

/* Bandwidth and launches are the device's own, so the best plan without a matrix unit serves. */
static bool measure_all(struct bench *b)
{
    for (int p = 0; p < probe_count; p++) {
        bool is_measured = probes[p].kind == PRODUCT;
        for (int t = 0; !is_measured && t < target_count; t++)
            if (!targets[t].matrix_unit && !measure(b, t, p, &is_measured))
                return false;
    }
    for (int t = 0; t < target_count; t++)
        for (int p = 0; p < probe_count; p++)
            if (probes[p].kind == PRODUCT && !measure(b, t, p, &(bool){false}))
                return false;
    return true;
}

static bool start_report(struct bench *b)
{
    static const char *const details[] = {"megahertz", "family", "extensions"};
    struct cli *cli = b->cli;
    const cJSON *answer = ask_child(cli, &b->errand, (struct task){.kind = DESCRIBE_DEVICE});
    if (!answer || has_result(answer, "failed"))
        return answer && error_set(cli->err, "%s", json_text(answer, "reason"));
    cJSON_AddStringToObject(b->report, "clonx",
                            arena_printf(cli->arena, "%d.%d.%d", CLONX_VERSION_MAJOR,
                                         CLONX_VERSION_MINOR, CLONX_VERSION_PATCH));
    cJSON_AddStringToObject(b->report, "system", describe_system(cli, false));
    for (int i = 0; i < COUNT_OF(details); i++)
        json_copy_field(b->report, answer, details[i]);
    cJSON_AddTrueToObject(b->report, "finished");
    cJSON_AddArrayToObject(b->report, "measurements");
    if (cli->args.json)
        return true;
    print_line(cli, "   %.0f MHz", json_number(answer, "megahertz"));
    print_blank_line(cli);
    return true;
}

static void print_ending(struct cli *cli, const cJSON *report)
{
    if (!cJSON_IsTrue(json_field(report, "finished")))
        print_line(cli, "   It ran out of time; measure the rest with --plan.");
    const cJSON *costs = json_field(report, "costs");
    if (costs->child) {
        print_blank_line(cli);
        print_line(cli, "   For codegen/target/costs.c:");
    }
    const cJSON *cost = NULL;
    cJSON_ArrayForEach (cost, costs)
        print_line(cli, "   %-37s %.4g", cost->string, cost->valuedouble);
}

bool bench_device(struct cli *cli, cJSON *device, int *failures)
{
    struct bench b = {cli, errand_on(cli, device), cJSON_AddObjectToObject(device, "bench"),
                      .deadline = milliseconds_now() + BUDGET_MS};
    const bool ok = start_report(&b) && measure_all(&b);
    end_errand(&b.errand);
    if (!ok)
        return false;
    add_costs(device);
    *failures += b.failures;
    if (!cli->args.json)
        print_ending(cli, b.report);
    return true;
}
