/* Finds the nodes that matter and an order to lower them in. Nothing here recurses along a chain
 * of nodes, which may be as long as the file. */
#include "frontend/lowering/lowering.h"

enum visit {
    UNSEEN,
    OPEN,
    DONE
};

struct vertex {
    const Onnx__NodeProto *node;
    LIST(struct vertex *) sources;
    int sources_visited;
    enum visit visit;
    bool needed;
};

struct sorter {
    struct arena *arena;
    struct names producers; /* of struct vertex */
    LIST(struct vertex *) stack;
};

const char *node_label(struct arena *arena, const Onnx__NodeProto *node)
{
    if (node->name && *node->name)
        return node->name;
    return arena_printf(arena, "%s:%s", text_or_empty(node->op_type),
                        node->n_output > 0 ? node->output[0] : "");
}

static bool add_outputs(struct sorter *sorter, struct vertex *vertex, struct error *err)
{
    for (size_t i = 0; i < vertex->node->n_output; i++) {
        const char *name = vertex->node->output[i];
        if (names_find(&sorter->producers, name))
            return error_set(err, "tensor '%s' is defined twice; export the model again", name);
        if (*name)
            names_set(sorter->arena, &sorter->producers, name, vertex);
    }
    return true;
}

/* The names that a graph inside a node defines, which hide those further out. */
struct hidden {
    struct names names;
    const struct hidden *outer;
};

static void add_source(struct sorter *sorter, struct vertex *vertex, const struct hidden *hidden,
                       const char *name)
{
    for (; hidden; hidden = hidden->outer)
        if (names_find(&hidden->names, text_or_empty(name)))
            return;
    struct vertex *source = names_find(&sorter->producers, text_or_empty(name));
    if (source)
        list_push(sorter->arena, &vertex->sources, source);
}

static struct names defined_names(struct arena *arena, const Onnx__GraphProto *graph)
{
    struct names names = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        names_set(arena, &names, text_or_empty(graph->input[i]->name), graph->input[i]);
    for (size_t i = 0; i < graph->n_initializer; i++)
        names_set(arena, &names, text_or_empty(graph->initializer[i]->name), graph->initializer[i]);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t o = 0; o < graph->node[i]->n_output; o++)
            names_set(arena, &names, graph->node[i]->output[o], graph->node[i]);
    return names;
}

/* A graph in an attribute may read any tensor of the graph round it. */
static void add_sources(struct sorter *sorter, struct vertex *vertex, const struct hidden *hidden,
                        const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_input; i++)
        add_source(sorter, vertex, hidden, node->input[i]);
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__GraphProto *body = node->attribute[a]->g;
        if (!body)
            continue;
        const struct hidden inner = {defined_names(sorter->arena, body), hidden};
        for (size_t i = 0; i < body->n_node; i++)
            add_sources(sorter, vertex, &inner, body->node[i]);
        for (size_t i = 0; i < body->n_output; i++)
            add_source(sorter, vertex, &inner, body->output[i]->name);
    }
}

static void mark_needed(struct sorter *sorter, struct vertex *root)
{
    list_push(sorter->arena, &sorter->stack, root);
    while (sorter->stack.count > 0) {
        struct vertex *vertex = sorter->stack.items[--sorter->stack.count];
        for (int i = 0; !vertex->needed && i < vertex->sources.count; i++)
            list_push(sorter->arena, &sorter->stack, vertex->sources.items[i]);
        vertex->needed = true;
    }
}

static bool append_after_sources(struct sorter *sorter, struct vertex *root,
                                 struct onnx_nodes *order, struct error *err)
{
    list_push(sorter->arena, &sorter->stack, root);
    while (sorter->stack.count > 0) {
        struct vertex *vertex = sorter->stack.items[sorter->stack.count - 1];
        if (vertex->sources_visited == vertex->sources.count) {
            if (vertex->visit != DONE)
                list_push(sorter->arena, order, vertex->node);
            vertex->visit = DONE;
            sorter->stack.count--;
            continue;
        }
        vertex->visit = OPEN;
        struct vertex *source = vertex->sources.items[vertex->sources_visited++];
        if (source->visit == OPEN)
            return error_set(err, "node '%s' is part of a cycle; export the model again",
                             node_label(sorter->arena, source->node));
        list_push(sorter->arena, &sorter->stack, source);
    }
    return true;
}

bool order_nodes(struct arena *arena, Onnx__NodeProto *const *nodes, size_t count,
                 struct name_list wanted, struct onnx_nodes *order, struct error *err)
{
    struct sorter sorter = {.arena = arena};
    struct vertex *vertices = arena_array(arena, count, sizeof *vertices);
    for (size_t i = 0; i < count; i++) {
        vertices[i].node = nodes[i];
        if (!add_outputs(&sorter, &vertices[i], err))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        add_sources(&sorter, &vertices[i], NULL, vertices[i].node);
    for (int i = 0; i < wanted.count; i++) {
        struct vertex *producer = names_find(&sorter.producers, wanted.items[i]);
        if (producer)
            mark_needed(&sorter, producer);
    }
    for (size_t i = 0; i < count; i++)
        if (vertices[i].needed && !append_after_sources(&sorter, &vertices[i], order, err))
            return false;
    return true;
}
