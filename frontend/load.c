/* A whole model, from its file to its outputs. */
#include "frontend/lowering.h"
#include "frontend/packing.h"
#include "frontend/tensor.h"
#include "ir/writer.h"

#include <inttypes.h>

static bool check_opset(const Onnx__ModelProto *model, struct error *err)
{
    const int64_t opset = model_opset(model, "");
    if (model->n_opset_import == 0)
        return error_set(err, "the model names no opset, so the file is truncated or very old; "
                              "download or export it again");
    if (opset > NEWEST_OPSET)
        return error_set(err,
                         "the model uses opset %" PRId64
                         ", but clonx knows none after %d; export it at "
                         "an earlier one, or convert it with onnx.version_converter",
                         opset, NEWEST_OPSET);
    return true;
}

static bool check_operators(const struct lowering *lowering, const struct node_list *nodes,
                            struct error *err)
{
    struct arena *arena = lowering->g->arena;
    const struct operator_list operators =
        list_operators(arena, lowering->model, nodes->items, (size_t)nodes->count);
    struct writer missing = {.arena = arena};
    for (int i = 0; i < operators.count; i++) {
        const struct operator_summary *entry = &operators.items[i];
        if (!entry->supported)
            writer_printf(&missing, "%s%s (%d node%s)", missing.length > 0 ? ", " : "", entry->name,
                          entry->count, entry->count == 1 ? "" : "s");
    }
    if (missing.length == 0)
        return true;
    const int64_t opset = model_opset(lowering->model, "");
    return error_set(err, "unsupported operators at opset %" PRId64 ": %s; %s", opset,
                     writer_text(&missing),
                     opset < OLDEST_COMPLETE_OPSET
                         ? "convert the model to a later opset with onnx.version_converter"
                         : "export the model without them, or stop before them with --outputs");
}

static bool index_initialisers(struct lowering *lowering, struct error *err)
{
    const Onnx__GraphProto *graph = lowering->model->graph;
    if (graph->n_sparse_initializer > 0)
        return error_set(err, "sparse initialisers are not supported; store the weights densely");
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = text_or_empty(graph->initializer[i]->name);
        if (names_find(&lowering->initialisers, name))
            return error_set(err, "tensor '%s' is defined twice; export the model again", name);
        names_set(lowering->g->arena, &lowering->initialisers, name, graph->initializer[i]);
    }
    return true;
}

bool lowering_find_value(struct lowering *lowering, const char *name, struct value **value,
                         struct error *err)
{
    *value = names_find(&lowering->values, name);
    if (*value)
        return true;
    const Onnx__TensorProto *proto = names_find(&lowering->initialisers, name);
    if (!proto)
        return error_set(err, "no input, initialiser or node defines tensor '%s'", name);
    struct host_tensor tensor;
    if (!tensor_decode(lowering->g->arena, lowering->path, proto, &tensor, err))
        return error_wrap(err, "initialiser '%s'", name);
    *value = tensor_to_constant(lowering->g, &tensor);
    (*value)->name = tensor.name;
    names_set(lowering->g->arena, &lowering->values, tensor.name, *value);
    return true;
}

static bool lower_graph(struct lowering *lowering, const char *const *outputs, int output_count,
                        struct error *err)
{
    struct graph *g = lowering->g;
    struct node_list nodes = {0};
    if (output_count == 0)
        return error_set(err, "the model has no outputs; name some tensors with --outputs");
    if (!order_nodes(g->arena, lowering->model->graph, outputs, output_count, &nodes, err) ||
        !check_operators(lowering, &nodes, err) || !index_initialisers(lowering, err) ||
        !declare_inputs(lowering, err))
        return false;
    for (int i = 0; i < nodes.count; i++)
        if (!lower_node(lowering, nodes.items[i], err))
            return false;
    for (int i = 0; i < output_count; i++) {
        struct value *value = NULL;
        if (!lowering_find_value(lowering, outputs[i], &value, err))
            return error_wrap(err, "output %d", i);
        add_output(g, arena_printf(g->arena, "%s", outputs[i]), value);
    }
    return true;
}

bool frontend_load(struct graph *g, const char *path, const struct frontend_options *options,
                   struct frontend_report *report, struct error *err)
{
    struct frontend_report unwanted;
    Onnx__ModelProto *model = NULL;
    report = report ? report : &unwanted;
    *report = (struct frontend_report){0};
    if (!read_model_file(g->arena, path, &model, err) || !check_opset(model, err))
        return false;
    struct lowering lowering = {
        .g = g, .path = path, .model = model, .options = options, .report = report};
    if (options->outputs.count > 0)
        return lower_graph(&lowering, options->outputs.items, options->outputs.count, err);
    const char **outputs = arena_array(g->arena, model->graph->n_output, sizeof *outputs);
    for (size_t i = 0; i < model->graph->n_output; i++)
        outputs[i] = text_or_empty(model->graph->output[i]->name);
    return lower_graph(&lowering, outputs, (int)model->graph->n_output, err);
}
