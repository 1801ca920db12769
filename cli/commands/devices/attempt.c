#include "cli/commands/devices/attempt.h"

#include "cli/commands/common/compare.h"
#include "cli/commands/common/host.h"
#include "cli/commands/devices/checks.h"
#include "codegen/bundle/manifest.h"
#include "ir/random.h"
#include "ir/text.h"
#include "runtime/model/model.h"

/* It goes past the C API, which gives the reason for refusing a plan only as text. */
static bool load(struct cli *cli, struct attempt *attempt, struct bytes bytes, struct model *model)
{
    const struct clx_origin origin = {.data = bytes.data, .bytes = bytes.size};
    const clonx_model_options options = {sizeof options, CLONX_NO_CACHE,
                                         .plan = attempt->target->name};
    if (!succeeded(cli, clx_create_model(cli->device, &origin, &options, &model->handle)))
        return false;
    const Bundle__Plan *plan = model->handle->bundle.manifest->plans[0];
    attempt->suits = succeeded(cli, clx_check_suits(plan, &cli->device->about));
    attempt->is_skipped = attempt->must_suit && !attempt->suits;
    if (attempt->is_skipped)
        return false;
    if (succeeded(cli, clx_load_model(model->handle, &options)))
        return model_adopt(cli, model);
    const clonx_error *reason = model->handle->rejections[0].reason;
    attempt->is_skipped = clonx_error_code(reason) == CLONX_NO_PLAN;
    return reason && error_set(cli->err, "%s", clonx_error_message(reason));
}

/* The plan gets no trial, as the caller checks its results. */
bool load_graph(struct cli *cli, struct attempt *attempt, struct graph *g, enum precision precision,
                struct model *model)
{
    *model = (struct model){.path = "running it"};
    struct plan *plan = plan_graph(g, precision, attempt->target, attempt->lanes, cli->err);
    struct manifest manifest = {0};
    return plan && build_manifest(g, &plan, 1, &manifest, cli->err) &&
           load(cli, attempt, pieces_join(cli->arena, lay_out_bundle(cli->arena, &manifest)),
                model);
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

bool check_graph(struct cli *cli, struct attempt *attempt, const char *text,
                 enum precision precision, struct model *model)
{
    struct graph *g = graph_create(cli->arena);
    struct graph *compiled = graph_create(cli->arena);
    if (!graph_from_text(g, text, cli->err) || !graph_from_text(compiled, text, cli->err) ||
        !load_graph(cli, attempt, compiled, precision, model))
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
        const char *difference = find_difference(cli, precision, &outputs.items[i], &expected);
        if (difference)
            return error_set(cli->err, "a wrong result in '%s': %s", port->name, difference);
    }
    return true;
}
