/* Finds the nodes that matter and an order to lower them in. Nothing here recurses along a chain
 * of nodes, which may be as long as the file. */
#include "frontend/lowering.h"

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

static void add_source(struct sorter *sorter, struct vertex *vertex, const char *name)
{
    struct vertex *source = names_find(&sorter->producers, text_or_empty(name));
    if (source)
        list_push(sorter->arena, &vertex->sources, source);
}

/* A graph in an attribute may read any tensor of the graph round it. */
static void add_sources(struct sorter *sorter, struct vertex *vertex, const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_input; i++)
        add_source(sorter, vertex, node->input[i]);
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__GraphProto *body = node->attribute[a]->g;
        for (size_t i = 0; body && i < body->n_node; i++)
            add_sources(sorter, vertex, body->node[i]);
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
                                 struct node_list *order, struct error *err)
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

bool order_nodes(struct arena *arena, const Onnx__GraphProto *graph, const char *const *wanted,
                 int wanted_count, struct node_list *order, struct error *err)
{
    struct sorter sorter = {.arena = arena};
    struct vertex *vertices = arena_array(arena, graph->n_node, sizeof *vertices);
    for (size_t i = 0; i < graph->n_node; i++) {
        vertices[i].node = graph->node[i];
        if (!add_outputs(&sorter, &vertices[i], err))
            return false;
    }
    for (size_t i = 0; i < graph->n_node; i++)
        add_sources(&sorter, &vertices[i], vertices[i].node);
    for (int i = 0; i < wanted_count; i++) {
        struct vertex *producer = names_find(&sorter.producers, wanted[i]);
        if (producer)
            mark_needed(&sorter, producer);
    }
    for (size_t i = 0; i < graph->n_node; i++)
        if (vertices[i].needed && !append_after_sources(&sorter, &vertices[i], order, err))
            return false;
    return true;
}
