#include "cli/commands/devices/plans.h"

#include "cli/commands/devices/child.h"
#include "cli/commands/devices/trial.h"
#include "cli/model.h"
#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_SECONDS = 120
};

static const char *const verdict_names[] = {"ok", "skipped", "failed"};

static int seconds_allowed(const struct cli *cli)
{
    return cli->args.timeout > 0 ? cli->args.timeout : DEFAULT_SECONDS;
}

static void answer_with_devices(struct cli *cli, const struct child *self, const void *task)
{
    (void)task;
    char *text = NULL;
    cJSON *devices = NULL;
    /* The list then marks the selected device as the default. */
    if (cli->args.device)
        (void)setenv("CLONX_DEVICE", cli->args.device, 1);
    const bool ok = (!cli->args.device || open_device(cli)) &&
                    succeeded(cli, clonx_devices(&text)) && json_take(cli, text, &devices);
    child_answer(self, ok ? devices : cJSON_CreateString(cli->err->message));
}

static void keep_only_default(cJSON *devices)
{
    for (int i = cJSON_GetArraySize(devices) - 1; i >= 0; i--) {
        if (!cJSON_IsTrue(json_field(cJSON_GetArrayItem(devices, i), "default")))
            cJSON_DeleteItemFromArray(devices, i);
    }
}

bool list_devices_safely(struct cli *cli, cJSON **devices)
{
    struct child child;
    if (!child_start(cli, answer_with_devices, NULL, &child))
        return false;
    *devices = child_await(cli, &child, seconds_allowed(cli));
    child_stop(&child);
    if (!*devices)
        return error_wrap(cli->err, "cannot list the devices (to find the driver at fault, set "
                                    "OCL_ICD_VENDORS to one .icd file at a time)");
    if (cJSON_IsString(*devices)) {
        error_format(cli->err, "%s", cJSON_GetStringValue(*devices));
        cJSON_Delete(*devices);
        return false;
    }
    if (cli->args.device)
        keep_only_default(*devices);
    return true;
}

struct task {
    int device;
    const struct target *target;
    int first_sample;
};

static cJSON *make_check(int sample, enum verdict verdict, const char *reason)
{
    cJSON *check = cJSON_CreateObject();
    cJSON_AddStringToObject(check, "name", sample_graphs[sample].name);
    cJSON_AddStringToObject(check, "result", verdict_names[verdict]);
    if (verdict != VERDICT_OK)
        cJSON_AddStringToObject(check, "reason", reason);
    return check;
}

static void answer_with_checks(struct cli *cli, const struct child *self, const void *argument)
{
    const struct task *task = argument;
    cli->args.device = arena_printf(cli->arena, "%d", task->device);
    for (int i = task->first_sample; i < sample_graph_count; i++) {
        bool suits = false;
        const enum verdict verdict = open_device(cli)
                                         ? try_sample(cli, &sample_graphs[i], task->target, &suits)
                                         : VERDICT_FAILED;
        cJSON *check = make_check(i, verdict, cli->err->message);
        cJSON_AddBoolToObject(check, "suits", suits);
        child_answer(self, check);
    }
}

static bool has_result(const cJSON *check, enum verdict verdict)
{
    return strcmp(json_text(check, "result"), verdict_names[verdict]) == 0;
}

/* Stops at a failure, after which a context may be of no more use. After a hang it skips the rest,
 * which could each take as long. */
static void hear_checks(struct cli *cli, struct child *child, struct task *task, cJSON *plan)
{
    cJSON *checks = json_field(plan, "checks");
    for (bool has_failed = false; !has_failed && task->first_sample < sample_graph_count;) {
        const int sample = task->first_sample++;
        show_progress(cli, "device %d, plan %s: %s", task->device, task->target->name,
                      sample_graphs[sample].name);
        cJSON *check = child_await(cli, child, seconds_allowed(cli));
        if (!check)
            check = make_check(sample, VERDICT_FAILED, cli->err->message);
        if (cJSON_IsTrue(json_field(check, "suits")))
            json_set(plan, "suits", cJSON_CreateTrue());
        cJSON_DeleteItemFromObject(check, "suits");
        has_failed = has_result(check, VERDICT_FAILED);
        cJSON_AddItemToArray(checks, check);
    }
    while (child->has_hung && task->first_sample < sample_graph_count)
        cJSON_AddItemToArray(
            checks, make_check(task->first_sample++, VERDICT_SKIPPED, "an earlier check hung"));
}

static enum verdict overall_verdict(const cJSON *checks)
{
    enum verdict verdict = VERDICT_SKIPPED;
    const cJSON *check = NULL;
    cJSON_ArrayForEach (check, checks) {
        if (has_result(check, VERDICT_FAILED))
            return VERDICT_FAILED;
        if (has_result(check, VERDICT_OK))
            verdict = VERDICT_OK;
    }
    return verdict;
}

bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plans)
{
    struct task task = {(int)json_number(device, "index"), target, 0};
    cJSON *plan = json_append_object(plans);
    cJSON_AddStringToObject(plan, "plan", target->name);
    cJSON_AddFalseToObject(plan, "suits");
    const cJSON *checks = cJSON_AddArrayToObject(plan, "checks");
    while (task.first_sample < sample_graph_count) {
        struct child child;
        if (!child_start(cli, answer_with_checks, &task, &child))
            return false;
        hear_checks(cli, &child, &task, plan);
        child_stop(&child);
    }
    cJSON_AddStringToObject(plan, "result", verdict_names[overall_verdict(checks)]);
    return true;
}
