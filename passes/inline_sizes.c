/* A small tensor that is computed from symbols alone, such as a shape, can be written as a few
 * uniform expressions. Its readers use those instead, so it needs no kernel. */
#include "passes/passes.h"

enum {
    MAX_ELEMENTS = 16,
    MAX_PARTS = 200
};

static expr choose_element(struct graph *g, expr e, const expr *args, void *context)
{
    if (e->op != OP_LOAD)
        return NULL;
    const struct expr_list *elements = (const struct expr_list *)context + e->source->id;
    expr offset = elements->count > 0 ? shape_flatten(g, &e->source->shape, args) : NULL;
    if (!offset || (offset->has & HAS_CHECK))
        return NULL;
    expr element = elements->items[elements->count - 1];
    for (int i = elements->count - 2; i >= 0; i--)
        element = expr_select(g, expr_less_equal(g, offset, expr_index(g, i)), elements->items[i],
                              element);
    return element;
}

static bool reads_no_data(struct graph *g, const struct node *node,
                          const struct expr_list *elements)
{
    const struct value_list sources = node_sources(g, node);
    for (int i = 0; i < sources.count; i++) {
        if (!sources.items[i]->data && elements[sources.items[i]->id].count == 0)
            return false;
    }
    return true;
}

/* Empty unless all are known. */
static struct expr_list find_elements(struct graph *g, struct value *value)
{
    struct expr_list elements = {0};
    expr size = shape_size(g, &value->shape);
    if (!expr_is_const(size) || size->min > MAX_ELEMENTS)
        return elements;
    for (int64_t i = 0; i < size->min; i++) {
        expr element = value_element(g, value, i);
        if (!element)
            return (struct expr_list){0};
        list_push(g->arena, &elements, element);
    }
    if (expr_parts(g, g->arena, elements.items, elements.count).count > MAX_PARTS)
        return (struct expr_list){0};
    return elements;
}

bool inline_sizes(struct graph *g, struct error *err)
{
    (void)err;
    struct expr_list *elements = arena_array(g->arena, (size_t)g->values.count, sizeof *elements);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        node_rewrite(g, node, choose_element, elements);
        for (int j = 0; j < node->stores.count && reads_no_data(g, node, elements); j++) {
            struct value *target = node->stores.items[j].target;
            elements[target->id] = find_elements(g, target);
        }
    }
    return true;
}
