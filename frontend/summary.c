/* Describes a model without lowering it. */
#include "frontend/lowering.h"
#include "frontend/tensor.h"

#include <inttypes.h>

static const char *describe_dim(struct arena *arena, const Onnx__TensorShapeProto__Dimension *dim)
{
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        dim->dim_value >= 0)
        return arena_printf(arena, "%" PRId64, dim->dim_value);
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM && *dim->dim_param)
        return dim->dim_param;
    return "?";
}

static const char *describe_type(const Onnx__TypeProto *type)
{
    switch (type ? type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET) {
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
        return onnx_type_name(type->tensor_type->elem_type);
    case ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE:
        return "sequence";
    case ONNX__TYPE_PROTO__VALUE_MAP_TYPE:
        return "map";
    case ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE:
        return "optional";
    default:
        return "unknown";
    }
}

static struct port_summary describe_port(struct arena *arena, const Onnx__ValueInfoProto *info)
{
    const Onnx__TypeProto *type = info->type;
    struct port_summary port = {text_or_empty(info->name), describe_type(type), -1, NULL};
    if (!type || type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ||
        !type->tensor_type->shape)
        return port;
    const Onnx__TensorShapeProto *shape = type->tensor_type->shape;
    port.rank = (int)shape->n_dim;
    port.dims = arena_array(arena, shape->n_dim, sizeof *port.dims);
    for (int d = 0; d < port.rank; d++)
        port.dims[d] = describe_dim(arena, shape->dim[d]);
    return port;
}

static void add_weight(struct model_summary *summary, const Onnx__TensorProto *tensor)
{
    if (tensor && summary->weight_bytes < INT64_MAX / 2)
        summary->weight_bytes += tensor_bytes(tensor);
}

static void add_weights(struct model_summary *summary, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_weight(summary, graph->initializer[i]);
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t a = 0; a < graph->node[i]->n_attribute; a++) {
            const Onnx__AttributeProto *attribute = graph->node[i]->attribute[a];
            add_weight(summary, attribute->t);
            if (attribute->g)
                add_weights(summary, attribute->g);
        }
    }
}

static void add_ports(struct arena *arena, struct model_summary *summary,
                      const Onnx__GraphProto *graph)
{
    struct names initialisers = {0};
    for (size_t i = 0; i < graph->n_initializer; i++)
        names_set(arena, &initialisers, text_or_empty(graph->initializer[i]->name),
                  graph->initializer[i]);
    for (size_t i = 0; i < graph->n_input; i++)
        if (!names_find(&initialisers, text_or_empty(graph->input[i]->name)))
            list_push(arena, &summary->inputs, describe_port(arena, graph->input[i]));
    for (size_t i = 0; i < graph->n_output; i++)
        list_push(arena, &summary->outputs, describe_port(arena, graph->output[i]));
}

bool frontend_summarise(struct arena *arena, const char *path, struct model_summary *summary,
                        struct error *err)
{
    Onnx__ModelProto *model = NULL;
    struct names functions = {0};
    if (!read_model_file(arena, path, &model, err) ||
        !index_functions(arena, model, &functions, err))
        return false;
    const Onnx__GraphProto *graph = model->graph;
    const char *version = text_or_empty(model->producer_version);
    *summary = (struct model_summary){.opset = opset_of(model_opsets(model), "")};
    summary->producer = arena_printf(arena, "%s%s%s", text_or_empty(model->producer_name),
                                     *version ? " " : "", version);
    add_weights(summary, graph);
    add_ports(arena, summary, graph);
    const struct operator_list operators =
        list_operators(arena, &functions, model_opsets(model),
                       (const Onnx__NodeProto *const *)graph->node, graph->n_node);
    for (int i = 0; i < operators.count; i++)
        list_push(arena, &summary->operators, operators.items[i]);
    return true;
}
