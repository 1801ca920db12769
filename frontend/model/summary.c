/* Describes a model without lowering it. */
#include "frontend/files/tensor.h"
#include "frontend/lowering/lowering.h"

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

static const Onnx__TypeProto *element_type(const Onnx__TypeProto *type)
{
    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE)
        return type->sequence_type->elem_type;
    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE)
        return type->optional_type->elem_type;
    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_MAP_TYPE)
        return type->map_type->value_type;
    return NULL;
}

static struct port_summary describe_port(struct arena *arena, const char *name,
                                         const Onnx__TypeProto *type)
{
    struct port_summary port = {.name = name, .type = describe_type(type), .rank = -1};
    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_MAP_TYPE)
        port.key_type = onnx_type_name(type->map_type->key_type);
    if (element_type(type)) {
        struct port_summary *element = arena_alloc(arena, sizeof *element);
        *element = describe_port(arena, NULL, element_type(type));
        port.element = element;
    }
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
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = text_or_empty(graph->input[i]->name);
        const struct port_summary port = describe_port(arena, name, graph->input[i]->type);
        if (names_find(&initialisers, name))
            list_push(arena, &summary->defaults, port);
        else
            list_push(arena, &summary->inputs, port);
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = text_or_empty(graph->output[i]->name);
        list_push(arena, &summary->outputs, describe_port(arena, name, graph->output[i]->type));
    }
}

const struct model_metadata *read_metadata(struct arena *arena, const Onnx__ModelProto *model)
{
    struct model_metadata metadata = {
        .producer_name = text_or_empty(model->producer_name),
        .producer_version = text_or_empty(model->producer_version),
        .domain = text_or_empty(model->domain),
        .description = text_or_empty(model->doc_string),
        .graph_name = text_or_empty(model->graph->name),
        .graph_description = text_or_empty(model->graph->doc_string),
        .version = model->has_model_version ? model->model_version : -1,
    };
    for (size_t i = 0; i < model->n_metadata_props; i++) {
        const struct property property = {text_or_empty(model->metadata_props[i]->key),
                                          text_or_empty(model->metadata_props[i]->value)};
        list_push(arena, &metadata.properties, property);
    }
    return arena_copy(arena, &metadata, sizeof metadata);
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
    summary->metadata = *read_metadata(arena, model);
    add_weights(summary, graph);
    add_ports(arena, summary, graph);
    const struct operator_list operators =
        list_operators(arena, &functions, model_opsets(model),
                       (const Onnx__NodeProto *const *)graph->node, graph->n_node);
    for (int i = 0; i < operators.count; i++)
        list_push(arena, &summary->operators, operators.items[i]);
    return true;
}
