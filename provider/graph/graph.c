#include "provider/graph/graph.h"

static struct shape read_dims(const struct scope *s, const OrtTensorTypeAndShapeInfo *info)
{
    size_t rank = 0;
    must(s, s->api->GetDimensionsCount(info, &rank));
    const struct shape shape = {(int32_t)rank, NEW(s, int64_t, rank), NULL};
    must(s, s->api->GetDimensions(info, shape.dims, rank));
    return shape;
}

DEFINE_RELEASE(release_tensor_info, TensorTypeAndShapeInfo)

struct shape read_tensor_shape(const struct scope *s, const OrtValue *tensor,
                               ONNXTensorElementDataType *element)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    must(s, s->api->GetTensorTypeAndShape(tensor, &info));
    scope_defer(s, release_tensor_info, info);
    must(s, s->api->GetTensorElementType(info, element));
    return read_dims(s, info);
}

/* An old release shows no dimensions for an unknown rank. A model must state its inputs' ranks. */
static bool is_scalar(const struct scope *s, const struct value *value,
                      const OrtTensorTypeAndShapeInfo *info)
{
    if (s->ort->release >= RELEASE_THAT_TELLS_RANKS)
        return s->api->TensorTypeAndShape_HasShape(info);
    bool is_input = false;
    must(s, s->api->ValueInfo_IsRequiredGraphInput(value->info, &is_input));
    return is_input;
}

static void read_type(const struct scope *s, struct value *value)
{
    const OrtTensorTypeAndShapeInfo *info = NULL;
    ONNXType kind = ONNX_TYPE_UNKNOWN;
    /* It fails for a value without a type. */
    s->api->ReleaseStatus(s->api->GetValueInfoTypeInfo(value->info, &value->type));
    if (value->type)
        must(s, s->api->GetOnnxTypeFromTypeInfo(value->type, &kind));
    if (kind != ONNX_TYPE_TENSOR)
        return;
    must(s, s->api->CastTypeInfoToTensorInfo(value->type, &info));
    must(s, s->api->GetTensorElementType(info, &value->element));
    value->shape = read_dims(s, info);
    value->shape.names = NEW(s, const char *, (size_t)value->shape.rank);
    must(s, s->api->GetSymbolicDimensions(info, value->shape.names, (size_t)value->shape.rank));
    if (value->shape.rank == 0 && !is_scalar(s, value, info))
        value->shape.rank = UNKNOWN_RANK;
}

struct value read_value_info(const struct scope *s, const OrtValueInfo *info)
{
    struct value value = {.info = info, .shape.rank = UNKNOWN_RANK};
    must(s, s->api->GetValueInfoName(info, &value.name));
    must(s, s->api->ValueInfo_IsConstantInitializer(info, &value.is_constant));
    must(s, s->api->ValueInfo_IsFromOuterScope(info, &value.is_captured));
    must(s, s->api->ValueInfo_IsGraphOutput(info, &value.is_output));
    read_type(s, &value);
    return value;
}

void *read_attribute(const struct scope *s, const OrtOpAttr *attribute, OrtOpAttrType type,
                     size_t *bytes)
{
    /* With too little room, it fails and tells how much it needs. */
    char none = 0;
    *bytes = 0;
    s->api->ReleaseStatus(s->api->ReadOpAttr(attribute, type, &none, 0, bytes));
    void *data = NEW(s, char, *bytes + 1);
    must(s, s->api->ReadOpAttr(attribute, type, data, *bytes, bytes));
    return data;
}

void *find_attribute(const struct scope *s, const struct node *node, const char *name,
                     OrtOpAttrType type, size_t *bytes)
{
    const OrtOpAttr *attribute = NULL;
    s->api->ReleaseStatus(s->api->Node_GetAttributeByName(node->handle, name, &attribute));
    return attribute ? read_attribute(s, attribute, type, bytes) : NULL;
}

/* A node's uses and then its outputs, as ONNX Runtime knows them. */
static const OrtValueInfo **list_ends(const struct scope *s, struct node *node)
{
    size_t captures = 0;
    must(s, s->api->Node_GetNumInputs(node->handle, &node->input_count));
    must(s, s->api->Node_GetNumImplicitInputs(node->handle, &captures));
    must(s, s->api->Node_GetNumOutputs(node->handle, &node->output_count));
    node->use_count = node->input_count + captures;
    const OrtValueInfo **ends = NEW(s, const OrtValueInfo *, node->use_count + node->output_count);
    must(s, s->api->Node_GetInputs(node->handle, ends, node->input_count));
    must(s, s->api->Node_GetImplicitInputs(node->handle, ends + node->input_count, captures));
    must(s, s->api->Node_GetOutputs(node->handle, ends + node->use_count, node->output_count));
    return ends;
}

static int compare_addresses(const void *a, const void *b)
{
    const uintptr_t x = (uintptr_t) * (const OrtValueInfo *const *)a;
    const uintptr_t y = (uintptr_t) * (const OrtValueInfo *const *)b;
    return (x > y) - (x < y);
}

/* The values are sorted by `info`, which is their first field. */
static void read_values(const struct scope *s, struct graph *g, const OrtValueInfo ***ends)
{
    size_t count = 0;
    for (size_t n = 0; n < g->node_count; n++)
        count += g->nodes[n].use_count + g->nodes[n].output_count;
    const OrtValueInfo **all = NEW(s, const OrtValueInfo *, count);
    count = 0;
    for (size_t n = 0; n < g->node_count; n++)
        for (size_t i = 0; i < g->nodes[n].use_count + g->nodes[n].output_count; i++)
            if (ends[n][i])
                all[count++] = ends[n][i];
    qsort(all, count, sizeof *all, compare_addresses);
    g->values = NEW(s, struct value, count);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || all[i] != all[i - 1])
            g->values[g->value_count++] = read_value_info(s, all[i]);
}

struct value *find_graph_value(const struct graph *g, const OrtValueInfo *info)
{
    return bsearch(&info, g->values, g->value_count, sizeof *g->values, compare_addresses);
}

static void link_node(const struct scope *s, const struct graph *g, struct node *node,
                      const OrtValueInfo **ends)
{
    node->uses = NEW(s, struct value *, node->use_count + node->output_count);
    node->outputs = node->uses + node->use_count;
    for (size_t i = 0; i < node->use_count + node->output_count; i++)
        node->uses[i] = find_graph_value(g, ends[i]);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->producer = node;
}

static struct graph read_named_graph(const struct scope *s, const OrtGraph *handle,
                                     const char *prefix);

static void read_subgraphs(const struct scope *s, struct node *node)
{
    must(s, s->api->Node_GetNumSubgraphs(node->handle, &node->subgraph_count));
    if (node->subgraph_count == 0)
        return;
    const OrtGraph **handles = NEW(s, const OrtGraph *, node->subgraph_count);
    node->subgraph_names = NEW(s, const char *, node->subgraph_count);
    node->subgraphs = NEW(s, struct graph, node->subgraph_count);
    must(s, s->api->Node_GetSubgraphs(node->handle, handles, node->subgraph_count,
                                      node->subgraph_names));
    for (size_t i = 0; i < node->subgraph_count; i++)
        node->subgraphs[i] = read_named_graph(
            s, handles[i], scope_printf(s, "%s/%s/", node->name, node->subgraph_names[i]));
}

static struct node read_node(const struct scope *s, const OrtNode *handle, const char *prefix)
{
    struct node node = {.handle = handle};
    const char *provider = NULL;
    must(s, s->api->Node_GetId(handle, &node.id));
    must(s, s->api->Node_GetName(handle, &node.name));
    must(s, s->api->Node_GetOperatorType(handle, &node.op_type));
    must(s, s->api->Node_GetDomain(handle, &node.domain));
    must(s, s->api->Node_GetEpName(handle, &provider));
    node.is_assigned = provider && *provider;
    if (!*node.name)
        node.name = scope_printf(s, "%s#%zu", node.op_type, node.id);
    if (*prefix)
        node.name = scope_printf(s, "%s%s", prefix, node.name);
    read_subgraphs(s, &node);
    return node;
}

static struct graph read_nodes(const struct scope *s, const OrtNode **handles, size_t count,
                               const char *prefix)
{
    struct graph g = {.nodes = NEW(s, struct node, count), .node_count = count};
    const OrtValueInfo ***ends = NEW(s, const OrtValueInfo **, count);
    for (size_t n = 0; n < count; n++) {
        g.nodes[n] = read_node(s, handles[n], prefix);
        ends[n] = list_ends(s, &g.nodes[n]);
    }
    read_values(s, &g, ends);
    for (size_t n = 0; n < count; n++)
        link_node(s, &g, &g.nodes[n], ends[n]);
    return g;
}

static struct graph read_named_graph(const struct scope *s, const OrtGraph *handle,
                                     const char *prefix)
{
    size_t count = 0;
    must(s, s->api->Graph_GetNumNodes(handle, &count));
    const OrtNode **handles = NEW(s, const OrtNode *, count);
    must(s, s->api->Graph_GetNodes(handle, handles, count));
    struct graph g = read_nodes(s, handles, count, prefix);
    g.handle = handle;
    return g;
}

struct graph read_graph(const struct scope *s, const OrtGraph *handle)
{
    return read_named_graph(s, handle, "");
}

struct graph read_lone_node(const struct scope *s, const OrtNode *handle)
{
    return read_nodes(s, &handle, 1, "");
}
