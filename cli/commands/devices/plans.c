/* The parent's side: it starts the children, and gathers their answers. */
#include "cli/commands/devices/devices.h"

#include "cli/terminal.h"
#include "tune/process.h"

#include <string.h>

enum {
    TEST_SECONDS = 120,
    PLAIN_SECONDS = 20, /* without --test */
    MOMENT_MS = 250
};

struct errand {
    struct child child;
    int last_tag;
};

static bool start(struct cli *cli, struct errand *errand, struct task task, const char *selector)
{
    if (!child_start(&errand->child, DEVICES_CHILD_COMMAND, cli->err))
        return false;
    child_send(&errand->child, &task, sizeof task);
    child_send(&errand->child, selector, strlen(selector));
    return true;
}

/* NULL for a failure, a crash or a hang. */
static cJSON *await_answer(struct cli *cli, struct errand *errand)
{
    const int usual = cli->args.test ? TEST_SECONDS : PLAIN_SECONDS;
    struct message answer;
    child_expect(&errand->child, cli->args.timeout > 0 ? cli->args.timeout : usual);
    while (children_await(&errand->child, 1, MOMENT_MS, cli->arena, &answer) < 0)
        continue;
    errand->last_tag = answer.tag;
    if (answer.tag >= 0)
        return json_parse(cli->arena, answer.data, NULL);
    error_format(cli->err, "%s", (const char *)answer.data);
    return NULL;
}

bool list_devices_safely(struct cli *cli, cJSON **devices)
{
    const char *selector = cli->args.device;
    struct errand errand;
    if (!start(cli, &errand, (struct task){LIST_DEVICES, 0}, selector ? selector : ""))
        return false;
    cJSON *listed = await_answer(cli, &errand);
    cJSON *tried = listed ? await_answer(cli, &errand) : NULL;
    children_stop(&errand.child, 1);
    /* If no device opens, the best one keeps the mark, and --test tells what is wrong with it. */
    *devices = tried || selector ? tried : listed;
    if (!*devices && errand.last_tag != MESSAGE_FAILED)
        return error_wrap(cli->err, "cannot list the devices (to find the driver at fault, set "
                                    "OCL_ICD_VENDORS to one .icd file at a time)");
    for (int i = cJSON_GetArraySize(*devices) - 1; selector && i >= 0; i--)
        if (!cJSON_IsTrue(json_field(cJSON_GetArrayItem(*devices, i), "default")))
            cJSON_DeleteItemFromArray(*devices, i);
    return *devices != NULL;
}

bool has_result(const cJSON *item, const char *result)
{
    return strcmp(json_text(item, "result"), result) == 0;
}

/* Adds the next sample's check. A plan has failed if any check has, and else is ok if any is. */
static void add_check(cJSON *plan, const char *result, const char *reason)
{
    cJSON *checks = json_field(plan, "checks");
    const char *name = sample_graphs[cJSON_GetArraySize(checks)].name;
    cJSON *check = json_append_object(checks);
    cJSON_AddStringToObject(check, "name", name);
    cJSON_AddStringToObject(check, "result", result);
    if (*reason)
        cJSON_AddStringToObject(check, "reason", reason);
    if (!has_result(plan, "failed") && !has_result(check, "skipped"))
        json_set(plan, "result", cJSON_CreateString(result));
}

/* After a failure a context may be of no more use, so the next check gets a new process. After a
 * hang the other checks are skipped, since each could take as long. */
bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plan)
{
    const char *index = arena_printf(cli->arena, "%.0f", json_number(device, "index"));
    cJSON_AddStringToObject(plan, "plan", target->name);
    cJSON_AddStringToObject(plan, "result", "skipped");
    cJSON_AddFalseToObject(plan, "suits");
    cJSON_AddArrayToObject(plan, "checks");
    struct errand errand = {0};
    for (int i = 0; i < sample_graph_count; i++) {
        if (errand.last_tag == MESSAGE_HUNG) {
            add_check(plan, "skipped", "an earlier check hung");
            continue;
        }
        show_progress(cli, "device %s, plan %s: %s", index, target->name, sample_graphs[i].name);
        if (!errand.child.process &&
            !start(cli, &errand, (struct task){(int)(target - targets), i}, index))
            return false;
        const cJSON *answer = await_answer(cli, &errand);
        add_check(plan, answer ? json_text(answer, "result") : "failed",
                  answer ? json_text(answer, "reason") : cli->err->message);
        if (cJSON_IsTrue(json_field(answer, "suits")))
            json_set(plan, "suits", cJSON_CreateTrue());
        if (has_result(answer, "failed"))
            children_stop(&errand.child, 1);
    }
    children_stop(&errand.child, 1);
    return true;
}
