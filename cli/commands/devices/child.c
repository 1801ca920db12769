/* The child process: it lists the devices, or checks a target's plan on one. */
#include "cli/commands/devices/devices.h"

#include "cli/commands/common/compare.h"
#include "cli/commands/common/host.h"
#include "cli/model.h"
#include "ir/random.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "runtime/device/spares.h"
#include "runtime/model/model.h"
#include "tune/process.h"

#include <string.h>

struct check {
    bool suits;
    bool is_skipped;
};

static bool compile(struct cli *cli, const struct sample_graph *sample, const struct target *target,
                    struct pieces *bundle)
{
    struct graph *g = graph_create(cli->arena);
    struct codegen_options options = {0};
    list_push(cli->arena, &options.targets, target->name);
    const struct pass_options passes = {.precision = sample->precision};
    const struct form_list forms = only_form(g);
    return graph_from_text(g, sample->text, cli->err) && run_pipeline(g, &passes, NULL, cli->err) &&
           codegen_write_bundle(&forms, &options, NULL, bundle, cli->err);
}

/* It goes past the C API, which gives the reason for refusing a plan only as text. */
static bool load(struct cli *cli, struct model *model, const char *target, struct bytes bytes,
                 struct check *check)
{
    const struct clx_origin origin = {.data = bytes.data, .bytes = bytes.size};
    const clonx_model_options options = {sizeof options, CLONX_NO_CACHE, .plan = target};
    if (!succeeded(cli, clx_create_model(cli->device, &origin, &options, &model->handle)))
        return false;
    const Bundle__Plan *plan = model->handle->bundle.manifest->plans[0];
    clonx_error *error = clx_check_suits(plan, &cli->device->about);
    check->suits = !error;
    clonx_error_free(error);
    if (succeeded(cli, clx_load_model(model->handle, &options)))
        return model_adopt(cli, model);
    const clonx_error *reason = model->handle->rejections[0].reason;
    check->is_skipped = clonx_error_code(reason) == CLONX_NO_PLAN;
    return reason && error_set(cli->err, "%s", clonx_error_message(reason));
}

static struct tensor_list make_inputs(struct cli *cli, struct graph *g)
{
    struct tensor_list inputs = {0};
    for (int i = 0; i < g->inputs.count; i++) {
        const struct port *port = &g->inputs.items[i];
        struct host_tensor tensor = {.type = port->type, .rank = port->shape.rank};
        for (int axis = 0; axis < tensor.rank; axis++)
            tensor.dims[axis] = typical_size(g, port->shape.dims[axis]);
        random_fill(random_seed(port->name), random_default_range(tensor.type), tensor.type,
                    tensor_allocate(cli->arena, &tensor), tensor_count(&tensor));
        list_push(cli->arena, &inputs, tensor);
    }
    return inputs;
}

static bool agrees(struct cli *cli, const struct sample_graph *sample, struct model *model)
{
    struct graph *g = graph_create(cli->arena);
    if (!graph_from_text(g, sample->text, cli->err))
        return false;
    const struct tensor_list inputs = make_inputs(cli, g);
    struct tensor_list outputs;
    struct interpreter reference;
    if (!model_infer(cli, model, &inputs, &outputs) || !run_on_host(cli, g, &inputs, &reference))
        return false;
    for (int i = 0; i < outputs.count; i++) {
        const struct port *port = &g->outputs.items[i];
        const struct host_tensor expected =
            host_result(&reference, port->value, port->type, &port->shape);
        const char *difference =
            find_difference(cli, sample->precision, &outputs.items[i], &expected);
        if (difference)
            return error_set(cli->err, "a wrong result in '%s': %s", port->name, difference);
    }
    return true;
}

static void send_json(struct cli *cli, const struct parent *parent, const cJSON *json)
{
    const char *text = json_print(cli->arena, json);
    parent_send(parent, 0, text, strlen(text));
}

static void send_check(struct cli *cli, const struct parent *parent,
                       const struct sample_graph *sample, const struct target *target)
{
    struct model model = {.path = "running it"};
    struct pieces bundle;
    struct check check = {0};
    const bool ok = open_device(cli) && compile(cli, sample, target, &bundle) &&
                    load(cli, &model, target->name, pieces_join(cli->arena, bundle), &check) &&
                    agrees(cli, sample, &model);
    model_close(&model);
    cJSON *answer = json_parse(cli->arena, "{}", NULL);
    cJSON_AddStringToObject(answer, "result", ok ? "ok" : check.is_skipped ? "skipped" : "failed");
    cJSON_AddStringToObject(answer, "reason", ok ? "" : cli->err->message);
    cJSON_AddBoolToObject(answer, "suits", check.suits);
    send_json(cli, parent, answer);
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

bool command_devices_child(struct cli *cli)
{
    struct parent parent;
    if (!parent_connect(&parent, cli->err))
        return false;
    const struct task *task = parent_receive(&parent, cli->arena).data;
    cli->args.device = parent_receive(&parent, cli->arena).data;
    if (task->target == LIST_DEVICES)
        return send_lists(cli, &parent) || parent_send_failure(&parent, cli->err);
    for (int i = task->first_sample; i < sample_graph_count; i++)
        send_check(cli, &parent, &sample_graphs[i], &targets[task->target]);
    return true;
}
