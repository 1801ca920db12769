#include "provider/graph/nodes.h"

/* AttributeProto's types are one less than the numbers of the fields that hold them. */
static void put_attribute_type(struct wire *w, int field)
{
    wire_integer(w, ATTRIBUTE_TYPE, field - 1);
}

DEFINE_RELEASE(release_value, Value)

static void put_tensor_attribute(struct wire *w, const OrtOpAttr *attribute)
{
    const struct scope *s = w->scope;
    OrtValue *tensor = NULL;
    must(s, s->api->OpAttr_GetTensorAttributeAsOrtValue(attribute, &tensor));
    scope_defer(s, release_value, tensor);
    put_attribute_type(w, ATTRIBUTE_TENSOR);
    put_inline_tensor(w, ATTRIBUTE_TENSOR, tensor);
}

static void put_plain_attribute(struct wire *w, const OrtOpAttr *attribute, OrtOpAttrType type)
{
    static const int fields[] = {
        [ORT_OP_ATTR_INT] = ATTRIBUTE_INT,       [ORT_OP_ATTR_INTS] = ATTRIBUTE_INTS,
        [ORT_OP_ATTR_FLOAT] = ATTRIBUTE_FLOAT,   [ORT_OP_ATTR_FLOATS] = ATTRIBUTE_FLOATS,
        [ORT_OP_ATTR_STRING] = ATTRIBUTE_STRING, [ORT_OP_ATTR_STRINGS] = ATTRIBUTE_STRINGS,
    };
    const int field = fields[type];
    size_t bytes = 0;
    const void *data = read_attribute(w->scope, attribute, type, &bytes);
    put_attribute_type(w, field);
    if (type == ORT_OP_ATTR_STRING)
        wire_bytes(w, field, data, bytes);
    else if (type == ORT_OP_ATTR_STRINGS)
        for (size_t at = 0; at < bytes; at += strlen((const char *)data + at) + 1)
            wire_text(w, field, (const char *)data + at);
    else if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS)
        for (size_t i = 0; i < bytes / sizeof(int64_t); i++)
            wire_integer(w, field, ((const int64_t *)data)[i]);
    else
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            wire_float(w, field, ((const float *)data)[i]);
}

static void put_attribute(struct wire *w, const OrtOpAttr *attribute)
{
    const struct scope *s = w->scope;
    const char *name = NULL;
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    must(s, s->api->OpAttr_GetName(attribute, &name));
    s->api->ReleaseStatus(s->api->OpAttr_GetType(attribute, &type));
    if (type == ORT_OP_ATTR_UNDEFINED || type > ORT_OP_ATTR_TENSOR)
        scope_fail(s, ort_error(s->ort, ORT_NOT_IMPLEMENTED,
                                "ONNX Runtime does not show providers its attribute '%s'", name));
    if (type == ORT_OP_ATTR_GRAPH)
        return;
    const size_t opened = wire_open(w, NODE_ATTRIBUTE);
    wire_text(w, ATTRIBUTE_NAME, name);
    if (type == ORT_OP_ATTR_TENSOR)
        put_tensor_attribute(w, attribute);
    else
        put_plain_attribute(w, attribute, type);
    wire_close(w, opened);
}

static void put_shape(struct wire *w, const struct shape *shape)
{
    const size_t opened = wire_open(w, TYPE_SHAPE);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const size_t dim = wire_open(w, SHAPE_DIM);
        if (shape->dims[axis] >= 0)
            wire_integer(w, DIM_VALUE, shape->dims[axis]);
        else if (shape->names && *shape->names[axis])
            wire_text(w, DIM_NAME, shape->names[axis]);
        wire_close(w, dim);
    }
    wire_close(w, opened);
}

void put_tensor_type(struct wire *w, ONNXTensorElementDataType element, const struct shape *shape)
{
    const size_t type = wire_open(w, VALUE_TYPE);
    const size_t tensor = wire_open(w, TYPE_TENSOR);
    wire_integer(w, TYPE_ELEMENT, ort_element_codes(element).onnx);
    if (shape->rank != UNKNOWN_RANK)
        put_shape(w, shape);
    wire_close(w, tensor);
    wire_close(w, type);
}

/* The compiler works out for itself which of a subgraph's ports are sequences or optional. */
static void put_subgraph_ports(struct wire *w, int field, const OrtValueInfo **infos, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct value value = read_value_info(w->scope, infos[i]);
        const size_t opened = wire_open(w, field);
        wire_text(w, VALUE_NAME, value.name);
        if (value.element)
            put_tensor_type(w, value.element, &value.shape);
        wire_close(w, opened);
    }
}

/* ONNX Runtime lists initialisers in no fixed order, and the same model should give the same bytes.
 */
static int compare_value_names(const void *a, const void *b)
{
    return strcmp(((const struct value *)a)->name, ((const struct value *)b)->name);
}

static void put_subgraph(struct wire *w, struct weights *weights, const struct graph *g)
{
    const struct scope *s = w->scope;
    const OrtValueInfo **infos = NULL;
    size_t count = 0;
    for (size_t i = 0; i < g->node_count; i++)
        put_node(w, weights, &g->nodes[i]);
    LIST_VALUES(s, g->handle, Graph, Initializers, infos, count);
    struct value *constants = NEW(s, struct value, count);
    for (size_t i = 0; i < count; i++)
        constants[i] = read_value_info(s, infos[i]);
    qsort(constants, count, sizeof *constants, compare_value_names);
    for (size_t i = 0; i < count; i++) {
        struct value *used = find_graph_value(g, constants[i].info);
        if (!constants[i].is_captured)
            put_initializer(w, weights, used ? used : &constants[i]);
    }
    LIST_VALUES(s, g->handle, Graph, Inputs, infos, count);
    put_subgraph_ports(w, GRAPH_INPUT, infos, count);
    LIST_VALUES(s, g->handle, Graph, Outputs, infos, count);
    put_subgraph_ports(w, GRAPH_OUTPUT, infos, count);
}

void put_node(struct wire *w, struct weights *weights, const struct node *node)
{
    const struct scope *s = w->scope;
    const size_t opened = wire_open(w, GRAPH_NODE);
    wire_text(w, NODE_NAME, node->name);
    wire_text(w, NODE_OP_TYPE, node->op_type);
    wire_text(w, NODE_DOMAIN, node->domain);
    for (size_t i = 0; i < node->input_count; i++)
        wire_text(w, NODE_INPUT, node->uses[i] ? node->uses[i]->name : "");
    for (size_t i = 0; i < node->output_count; i++)
        wire_text(w, NODE_OUTPUT, node->outputs[i] ? node->outputs[i]->name : "");

    size_t count = 0;
    must(s, s->api->Node_GetNumAttributes(node->handle, &count));
    const OrtOpAttr **attributes = NEW(s, const OrtOpAttr *, count);
    must(s, s->api->Node_GetAttributes(node->handle, attributes, count));
    for (size_t i = 0; i < count; i++)
        put_attribute(w, attributes[i]);
    for (size_t i = 0; i < node->subgraph_count; i++) {
        const size_t attribute = wire_open(w, NODE_ATTRIBUTE);
        wire_text(w, ATTRIBUTE_NAME, node->subgraph_names[i]);
        put_attribute_type(w, ATTRIBUTE_GRAPH);
        const size_t subgraph = wire_open(w, ATTRIBUTE_GRAPH);
        wire_text(w, GRAPH_NAME, node->subgraph_names[i]);
        put_subgraph(w, weights, &node->subgraphs[i]);
        wire_close(w, subgraph);
        wire_close(w, attribute);
    }
    wire_close(w, opened);
}
