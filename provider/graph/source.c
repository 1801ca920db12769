#include "provider/graph/source.h"

#include "provider/graph/nodes.h"

static void put_opset(struct wire *w, const char *domain, int64_t version)
{
    const size_t opset = wire_open(w, MODEL_OPSET);
    wire_text(w, OPSET_DOMAIN, domain);
    wire_integer(w, OPSET_VERSION, version);
    wire_close(w, opset);
}

static void put_versions(struct wire *w, const OrtGraph *g)
{
    const struct scope *s = w->scope;
    int64_t ir_version = 0;
    size_t count = 0;
    must(s, s->api->Graph_GetOnnxIRVersion(g, &ir_version));
    must(s, s->api->Graph_GetNumOperatorSets(g, &count));
    const char **domains = NEW(s, const char *, count);
    int64_t *versions = NEW(s, int64_t, count);
    must(s, s->api->Graph_GetOperatorSets(g, domains, versions, count));
    wire_integer(w, MODEL_IR_VERSION, ir_version);
    for (size_t i = 0; i < count; i++)
        put_opset(w, domains[i], versions[i]);
}

static void put_port(struct wire *w, int field, const struct port *port, const struct shape *shape)
{
    const size_t value = wire_open(w, field);
    wire_text(w, VALUE_NAME, port->name);
    put_tensor_type(w, port->element, shape);
    wire_close(w, value);
}

static struct shape copy_shape(const struct scope *s, struct shape shape)
{
    const size_t rank = shape.rank > 0 ? (size_t)shape.rank : 0;
    const struct shape copy = {shape.rank, scope_copy(s, shape.dims, rank * sizeof *shape.dims),
                               NEW(s, const char *, rank)};
    for (size_t axis = 0; axis < rank; axis++)
        copy.names[axis] = scope_printf(s, "%s", shape.names[axis] ? shape.names[axis] : "");
    return copy;
}

static struct port *list_ports(const struct scope *s, struct value **values, size_t count)
{
    struct port *ports = NEW(s, struct port, count);
    for (size_t i = 0; i < count; i++)
        ports[i] = (struct port){scope_printf(s, "%s", values[i]->name), values[i]->element,
                                 copy_shape(s, values[i]->shape)};
    return ports;
}

const char **list_port_names(const struct scope *s, const struct port *ports, size_t count)
{
    const char **names = NEW(s, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = ports[i].name;
    return names;
}

bool source_has_ranks(const struct source *source)
{
    for (size_t i = 0; i < source->input_count; i++)
        if (source->inputs[i].shape.rank == UNKNOWN_RANK)
            return false;
    return true;
}

struct source export_group(const struct scope *s, struct pool *pool, struct store *store,
                           const struct graph *g, const struct group *group)
{
    const struct scope lasting = scope_into(s, pool);
    struct source source = {
        .weights = weights_start(s, pool, g->handle),
        .inputs = list_ports(&lasting, group->inputs, group->input_count),
        .input_count = group->input_count,
        .outputs = list_ports(&lasting, group->outputs, group->output_count),
        .output_count = group->output_count,
    };
    struct wire model = {.scope = s};
    put_versions(&model, g->handle);
    source.model = scope_copy(&lasting, model.data, source.model_bytes = model.size);

    struct wire graph = {.scope = s};
    for (size_t i = 0; i < group->node_count; i++)
        put_node(&graph, &source.weights, group->nodes[i]);
    for (size_t i = 0; i < group->constant_count; i++)
        put_initializer(&graph, &source.weights, group->constants[i]);
    for (size_t i = 0; i < source.output_count; i++)
        put_port(&graph, GRAPH_OUTPUT, &source.outputs[i], &(struct shape){.rank = UNKNOWN_RANK});
    source.graph = scope_copy(&lasting, graph.data, source.graph_bytes = graph.size);
    /* Without ranks it is compiled in a run, and the model may be saved anew before that. */
    weights_detach(s, &source.weights, store, !source_has_ranks(&source));
    return source;
}

static clonx_source as_model(const struct wire *w)
{
    return (clonx_source){.size = sizeof(clonx_source), .data = w->data, .bytes = w->size};
}

clonx_source assemble_source(const struct scope *s, const struct source *source,
                             const struct shape *shapes)
{
    struct wire w = {.scope = s};
    wire_append(&w, source->model, source->model_bytes);
    const size_t graph = wire_open(&w, MODEL_GRAPH);
    wire_append(&w, source->graph, source->graph_bytes);
    for (size_t i = 0; i < source->input_count; i++)
        put_port(&w, GRAPH_INPUT, &source->inputs[i], &shapes[i]);
    wire_close(&w, graph);
    clonx_source model = as_model(&w);
    weights_lend(s, &source->weights, &model);
    return model;
}

static void put_operators(struct wire *w, const struct graph *g)
{
    for (const struct node *node = g->nodes; node != g->nodes + g->node_count; node++) {
        const size_t opened = wire_open(w, GRAPH_NODE);
        wire_text(w, NODE_OP_TYPE, node->op_type);
        wire_text(w, NODE_DOMAIN, node->domain);
        wire_close(w, opened);
        for (size_t i = 0; i < node->subgraph_count; i++)
            put_operators(w, &node->subgraphs[i]);
    }
}

clonx_source export_operators(const struct scope *s, const OrtGraph *g, const struct graph *nodes)
{
    struct wire w = {.scope = s};
    put_versions(&w, g);
    const size_t graph = wire_open(&w, MODEL_GRAPH);
    put_operators(&w, nodes);
    wire_close(&w, graph);
    return as_model(&w);
}

clonx_source export_nothing(const struct scope *s)
{
    const struct port x = {"x", ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, {0}};
    struct wire w = {.scope = s};
    wire_integer(&w, MODEL_IR_VERSION, 8);
    put_opset(&w, "", 17);
    const size_t graph = wire_open(&w, MODEL_GRAPH);
    put_port(&w, GRAPH_INPUT, &x, &x.shape);
    put_port(&w, GRAPH_OUTPUT, &x, &x.shape);
    wire_close(&w, graph);
    return as_model(&w);
}
