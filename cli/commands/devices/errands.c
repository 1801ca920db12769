/* The parent's side: it starts the children, and gathers their answers. */
#include "cli/commands/devices/devices.h"

#include <string.h>

enum {
    TASK_SECONDS = 120,
    PLAIN_SECONDS = 20, /* for listing alone */
    MOMENT_MS = 250
};

static bool send_task(struct cli *cli, struct errand *errand, struct task task)
{
    if (!errand->child.process) {
        if (!child_start(&errand->child, DEVICES_CHILD_COMMAND, cli->err))
            return false;
        child_send(&errand->child, errand->selector, strlen(errand->selector));
    }
    child_send(&errand->child, &task, sizeof task);
    return true;
}

/* NULL for a failure, a crash or a hang. */
static cJSON *await_answer(struct cli *cli, struct errand *errand)
{
    const int usual = cli->args.test || cli->args.bench ? TASK_SECONDS : PLAIN_SECONDS;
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

void end_errand(struct errand *errand)
{
    children_stop(&errand->child, 1);
}

bool list_devices_safely(struct cli *cli, const char *selector, cJSON **devices)
{
    struct errand errand = {.selector = selector ? selector : ""};
    if (!send_task(cli, &errand, (struct task){.kind = LIST_DEVICES}))
        return false;
    cJSON *listed = await_answer(cli, &errand);
    cJSON *tried = listed ? await_answer(cli, &errand) : NULL;
    end_errand(&errand);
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

struct errand errand_on(struct cli *cli, const cJSON *device)
{
    return (struct errand){.selector =
                               arena_printf(cli->arena, "%.0f", json_number(device, "index"))};
}

bool has_result(const cJSON *item, const char *result)
{
    return strcmp(json_text(item, "result"), result) == 0;
}

bool wants_plan(const struct cli *cli, const struct target *target)
{
    return !cli->args.plan || strcmp(cli->args.plan, target->name) == 0;
}

/* After a failure a context may be of no more use, so the next task gets a new process. */
cJSON *ask_child(struct cli *cli, struct errand *errand, struct task task)
{
    if (!send_task(cli, errand, task))
        return NULL;
    cJSON *answer = await_answer(cli, errand);
    if (!answer) {
        answer = json_parse(cli->arena, "{\"result\": \"failed\"}", NULL);
        cJSON_AddStringToObject(answer, "reason", cli->err->message);
    }
    if (has_result(answer, "failed"))
        end_errand(errand);
    return answer;
}
