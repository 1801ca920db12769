/* Describes a model without lowering it. */
#include "base/writer.h"
#include "frontend/files/tensor.h"
#include "frontend/model/model.h"

#include <inttypes.h>
#include <string.h>

/* Appends `before` as it is, and then `text` as a JSON string. */
static void put_text(struct writer *w, const char *before, const char *text)
{
    writer_printf(w, "%s\"", before);
    for (const unsigned char *c = (const unsigned char *)text_or_empty(text); *c; c++)
        writer_printf(w, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    writer_append(w, "\"");
}

static void put_dim(struct writer *w, const Onnx__TensorShapeProto__Dimension *dim)
{
    if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        dim->dim_value >= 0)
        writer_printf(w, "%" PRId64, dim->dim_value);
    else if (dim->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM ||
             !*dim->dim_param || strcmp(dim->dim_param, "?") == 0)
        writer_append(w, "null");
    else
        put_text(w, "", dim->dim_param);
}

static const char *numpy_type_name(int64_t code)
{
    struct error ignored;
    enum dtype type = TYPE_F32;
    return dtype_from_onnx(code, &type, &ignored) ? dtype_numpy_name(type) : onnx_type_name(code);
}

static const char *describe_type(const Onnx__TypeProto *type)
{
    switch (type ? type->value_case : ONNX__TYPE_PROTO__VALUE__NOT_SET) {
    case ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE:
        return numpy_type_name(type->tensor_type->elem_type);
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

/* The fields of a port, all but its name. */
static void put_type(struct writer *w, const Onnx__TypeProto *type)
{
    const bool is_tensor = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    const Onnx__TensorShapeProto *shape = is_tensor ? type->tensor_type->shape : NULL;
    put_text(w, "\"type\": ", describe_type(type));
    writer_append(w, shape ? ", \"dims\": [" : ", \"dims\": null");
    for (size_t d = 0; shape && d < shape->n_dim; d++) {
        writer_append(w, d > 0 ? ", " : "");
        put_dim(w, shape->dim[d]);
    }
    writer_append(w, shape ? "]" : "");
    if (type && type->value_case == ONNX__TYPE_PROTO__VALUE_MAP_TYPE)
        put_text(w, ", \"key_type\": ", numpy_type_name(type->map_type->key_type));
    if (element_type(type)) {
        writer_append(w, ", \"element\": {");
        put_type(w, element_type(type));
        writer_append(w, "}");
    }
}

/* The ports that are among `initialisers`, or else the others. */
static void put_ports(struct writer *w, const char *key, Onnx__ValueInfoProto *const *ports,
                      size_t count, const struct names *initialisers, bool are_among)
{
    writer_printf(w, ",\n \"%s\": [", key);
    for (size_t i = 0, listed = 0; i < count; i++) {
        if ((names_find(initialisers, text_or_empty(ports[i]->name)) != NULL) != are_among)
            continue;
        put_text(w, listed++ > 0 ? ",\n  {\"name\": " : "\n  {\"name\": ", ports[i]->name);
        writer_append(w, ", ");
        put_type(w, ports[i]->type);
        writer_append(w, "}");
    }
    writer_append(w, "]");
}

static void add_weight(int64_t *bytes, const Onnx__TensorProto *tensor)
{
    if (tensor && *bytes < INT64_MAX / 2)
        *bytes += tensor_bytes(tensor);
}

static void add_weights(int64_t *bytes, const Onnx__GraphProto *graph)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_weight(bytes, graph->initializer[i]);
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t a = 0; a < graph->node[i]->n_attribute; a++) {
            const Onnx__AttributeProto *attribute = graph->node[i]->attribute[a];
            add_weight(bytes, attribute->t);
            if (attribute->g)
                add_weights(bytes, attribute->g);
        }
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

static void put_metadata(struct writer *w, const struct model_metadata *metadata)
{
    put_text(w, ",\n \"metadata\": {\"producer_name\": ", metadata->producer_name);
    put_text(w, ", \"producer_version\": ", metadata->producer_version);
    put_text(w, ", \"domain\": ", metadata->domain);
    put_text(w, ", \"description\": ", metadata->description);
    put_text(w, ", \"graph_name\": ", metadata->graph_name);
    put_text(w, ", \"graph_description\": ", metadata->graph_description);
    writer_printf(w, ", \"version\": %s, \"properties\": {",
                  metadata->version < 0 ? "null"
                                        : arena_printf(w->arena, "%" PRId64, metadata->version));
    for (int i = 0; i < metadata->properties.count; i++) {
        put_text(w, i > 0 ? ", " : "", metadata->properties.items[i].key);
        put_text(w, ": ", metadata->properties.items[i].value);
    }
    writer_append(w, "}}");
}

static void put_graph(struct writer *w, const Onnx__ModelProto *model,
                      const struct names *functions)
{
    const Onnx__GraphProto *graph = model->graph;
    struct names initialisers = {0};
    for (size_t i = 0; i < graph->n_initializer; i++)
        names_set(w->arena, &initialisers, text_or_empty(graph->initializer[i]->name),
                  graph->initializer[i]);
    put_ports(w, "inputs", graph->input, graph->n_input, &initialisers, false);
    put_ports(w, "defaults", graph->input, graph->n_input, &initialisers, true);
    put_ports(w, "outputs", graph->output, graph->n_output, &(struct names){0}, false);
    const struct operator_list operators =
        list_operators(w->arena, functions, model_opsets(model),
                       (const Onnx__NodeProto *const *)graph->node, graph->n_node);
    writer_append(w, ",\n \"operators\": [");
    for (int i = 0; i < operators.count; i++) {
        const struct operator_summary *entry = &operators.items[i];
        put_text(w, i > 0 ? ",\n  {\"name\": " : "\n  {\"name\": ", entry->name);
        writer_printf(w, ", \"count\": %d, \"supported\": %s}", entry->count,
                      entry->supported ? "true" : "false");
    }
    writer_append(w, "]");
}

bool frontend_describe(struct arena *arena, const struct onnx_source *source, const char **json,
                       struct error *err)
{
    Onnx__ModelProto *model = NULL;
    struct names functions = {0};
    if (!read_model(arena, source, &model, err) || !index_functions(arena, model, &functions, err))
        return false;
    const struct model_metadata *metadata = read_metadata(arena, model);
    const struct locations locations = find_data_locations(arena, source);
    int64_t weight_bytes = 0;
    add_weights(&weight_bytes, model->graph);

    struct writer w = {.arena = arena};
    writer_printf(&w, "{\"kind\": \"onnx\", \"opset\": %" PRId64 ", \"weight_bytes\": %" PRId64,
                  opset_of(model_opsets(model), ""), weight_bytes);
    put_text(&w, ", \"producer\": ",
             arena_printf(arena, "%s%s%s", metadata->producer_name,
                          *metadata->producer_version ? " " : "", metadata->producer_version));
    put_metadata(&w, metadata);
    put_graph(&w, model, &functions);
    writer_append(&w, ",\n \"data_files\": [");
    for (int i = 0; i < locations.list.count; i++)
        put_text(&w, i > 0 ? ", " : "", locations.list.items[i]);
    writer_append(&w, "]}");
    *json = writer_text(&w);
    return true;
}
