/* The child process: it lists the devices, or runs graphs on one. */
#include "cli/commands/devices/devices.h"

#include "cli/commands/devices/checks.h"
#include "cli/commands/devices/probes.h"
#include "runtime/device/spares.h"

#include <string.h>

static void send_json(struct cli *cli, const struct parent *parent, const cJSON *json)
{
    const char *text = json_print(cli->arena, json);
    parent_send(parent, 0, text, strlen(text));
}

static bool send_lists(struct cli *cli, const struct parent *parent)
{
    char *text = NULL;
    if (!succeeded(cli, clonx_devices(&text)))
        return false;
    cJSON *devices = json_take(cli->arena, text);
    send_json(cli, parent, devices);
    if (*cli->args.device || cJSON_GetArraySize(devices) > 1) {
        if (!open_device(cli))
            return false;
        const double chosen = (double)clx_settle_device(cli->device)->about.index;
        for (cJSON *device = devices->child; device; device = device->next)
            json_set(device, "default", cJSON_CreateBool(json_number(device, "index") == chosen));
    }
    send_json(cli, parent, devices);
    return true;
}

static void send_details(struct cli *cli, const struct parent *parent)
{
    if (!open_device(cli)) {
        (void)parent_send_failure(parent, cli->err);
        return;
    }
    const struct clx_description *about = &cli->device->about;
    cJSON *answer = json_parse(cli->arena, "{}", NULL);
    cJSON_AddNumberToObject(answer, "megahertz", about->megahertz);
    cJSON_AddStringToObject(answer, "family", about->family);
    cJSON_AddStringToObject(answer, "extensions", about->extensions);
    send_json(cli, parent, answer);
}

static bool run_check(struct cli *cli, struct attempt *attempt, int position)
{
    const struct check check = list_checks(cli->arena, attempt->target).items[position];
    struct model model = {0};
    attempt->lanes = check.lanes;
    const bool ok = check_graph(cli, attempt, check.sample->text, check.sample->precision, &model);
    model_close(&model);
    return ok;
}

static void send_answer(struct cli *cli, const struct parent *parent, const struct task *task)
{
    struct attempt attempt = {.target = &targets[task->target], .must_suit = task->must_suit};
    cJSON *answer = json_parse(cli->arena, "{}", NULL);
    const bool ok =
        open_device(cli) &&
        (task->kind == CHECK_SAMPLE ? run_check(cli, &attempt, task->graph)
                                    : measure_probe(cli, &attempt, &probes[task->graph], answer));
    cJSON_AddStringToObject(answer, "result",
                            ok                   ? "ok"
                            : attempt.is_skipped ? "skipped"
                                                 : "failed");
    cJSON_AddStringToObject(answer, "reason", ok ? "" : cli->err->message);
    cJSON_AddBoolToObject(answer, "suits", attempt.suits);
    send_json(cli, parent, answer);
}

bool command_devices_child(struct cli *cli)
{
    struct parent parent;
    if (!parent_connect(&parent, cli->err))
        return false;
    cli->args.device = parent_receive(&parent, cli->arena).data;
    for (;;) {
        const struct task *task = parent_receive(&parent, cli->arena).data;
        if (task->kind == LIST_DEVICES)
            return send_lists(cli, &parent) || parent_send_failure(&parent, cli->err);
        if (task->kind == DESCRIBE_DEVICE)
            send_details(cli, &parent);
        else
            send_answer(cli, &parent, task);
    }
}
