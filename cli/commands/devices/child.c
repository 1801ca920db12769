#include "cli/commands/devices/child.h"

#include "cli/model.h"
#include "runtime/device/spares.h"
#include "tune/process.h"

#include <stdio.h>
#include <string.h>

static bool send_list(struct cli *cli, const struct parent *parent)
{
    char *text = NULL;
    if (!succeeded(cli, clonx_devices(&text)))
        return false;
    parent_send(parent, TASK_LIST, text, strlen(text));
    clonx_free(text);
    return true;
}

static bool send_choice(struct cli *cli, const struct parent *parent)
{
    if (!open_device(cli))
        return false;
    const clonx_device *device = clx_settle_device(cli->device);
    struct choice choice = {.index = (int)device->about.index};
    if (device->passed_over)
        (void)snprintf(choice.passed_over, sizeof choice.passed_over, "%s",
                       clonx_error_message(device->passed_over));
    parent_send(parent, TASK_CHOOSE, &choice, sizeof choice);
    return true;
}

static bool send_checks(struct cli *cli, const struct parent *parent, const struct task *task)
{
    if (!open_device(cli))
        return false;
    for (int i = task->first_sample; i < sample_graph_count; i++) {
        struct check check = {0};
        check.verdict = try_sample(cli, &sample_graphs[i], &targets[task->target], &check.suits);
        (void)snprintf(check.reason, sizeof check.reason, "%s", cli->err->message);
        parent_send(parent, TASK_CHECK, &check, sizeof check);
    }
    return true;
}

bool command_devices_child(struct cli *cli)
{
    struct parent parent;
    if (!parent_connect(&parent, cli->err))
        return false;
    const struct task *task = parent_receive(&parent, cli->arena).data;
    cli->args.device = parent_receive(&parent, cli->arena).data;
    const bool ok = task->kind == TASK_LIST     ? send_list(cli, &parent)
                    : task->kind == TASK_CHOOSE ? send_choice(cli, &parent)
                                                : send_checks(cli, &parent, task);
    if (!ok)
        parent_send_failure(&parent, cli->err);
    return ok;
}
