#include "cli/commands/devices/trial.h"

#include "cli/commands/common/compare.h"
#include "cli/commands/common/host.h"
#include "cli/model.h"
#include "ir/random.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "runtime/model/model.h"

static bool compile(struct cli *cli, const struct sample_graph *sample, const struct target *target,
                    struct pieces *bundle)
{
    struct graph *g = graph_create(cli->arena);
    struct codegen_options options = {0};
    list_push(cli->arena, &options.targets, target->name);
    const struct pass_options passes = {.precision = sample->precision};
    const struct form_list forms = only_form(g);
    return graph_from_text(g, sample->text, cli->err) && run_pipeline(g, &passes, NULL, cli->err) &&
           codegen_write_bundle(&forms, &options, bundle, cli->err);
}

/* It goes past the C API, which gives the reason for refusing a plan only as text. */
static enum verdict load(struct cli *cli, struct model *model, struct bytes bytes, bool *suits)
{
    struct clx_bundle bundle;
    if (!succeeded(cli, clx_bundle_read(bytes.data, bytes.size, 0, &bundle)))
        return VERDICT_FAILED;
    const Bundle__Plan *plan = bundle.manifest->plans[0];
    clonx_error *error = clx_check_suits(plan, &cli->device->about);
    *suits = !error;
    clonx_error_free(error);
    model->handle = clx_create_model(cli->device, &bundle);
    if (!model->handle)
        arena_exhausted(cli->arena);
    const clonx_model_options options = {sizeof options, CLONX_NO_CACHE, .plan = plan->target};
    if (succeeded(cli, clx_load_model(model->handle, NULL, bytes.data, &options)))
        return model_adopt(cli, model) ? VERDICT_OK : VERDICT_FAILED;
    const clonx_error *reason = model->handle->rejections[0].reason;
    if (reason)
        error_format(cli->err, "%s", clonx_error_message(reason));
    return clonx_error_code(reason) == CLONX_NO_PLAN ? VERDICT_SKIPPED : VERDICT_FAILED;
}

static struct tensor_list make_inputs(struct cli *cli, struct graph *g)
{
    const int64_t *sizes = graph_typical_sizes(g);
    struct tensor_list inputs = {0};
    for (int i = 0; i < g->inputs.count; i++) {
        const struct port *port = &g->inputs.items[i];
        struct host_tensor tensor = {.type = port->type, .rank = port->shape.rank};
        for (int axis = 0; axis < tensor.rank; axis++)
            tensor.dims[axis] = expr_evaluate(g, port->shape.dims[axis], sizes).i;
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

enum verdict try_sample(struct cli *cli, const struct sample_graph *sample,
                        const struct target *target, bool *suits)
{
    struct model model = {.path = "running it"};
    struct pieces bundle;
    enum verdict verdict = VERDICT_FAILED;
    if (compile(cli, sample, target, &bundle))
        verdict = load(cli, &model, pieces_join(cli->arena, bundle), suits);
    if (verdict == VERDICT_OK && !agrees(cli, sample, &model))
        verdict = VERDICT_FAILED;
    model_close(&model);
    return verdict;
}
