#include "passes/passes.h"

static void simplify_shape(struct graph *g, struct shape *shape)
{
    for (int i = 0; i < shape->rank; i++)
        shape->dims[i] = expr_rewrite(g, shape->dims[i], NULL, NULL);
}

static void simplify_axes(struct graph *g, struct node *node)
{
    struct node frame = {0};
    expr replacements[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        expr extent = expr_rewrite(g, node->axes[i]->extent, NULL, NULL);
        const bool is_inner = node->inner & var_bit(i);
        replacements[i] = (is_inner ? node_add_inner : node_add_outer)(g, &frame, extent);
    }
    node_change_axes(g, node, &frame, replacements);
}

static expr replace_accumulator(struct graph *g, expr e, const expr *args, void *results)
{
    (void)g;
    (void)args;
    return e->op == OP_ACC ? ((const expr *)results)[e->number] : NULL;
}

/* Over one element an accumulator is its term; over none, its identity. */
static void drop_accumulators(struct graph *g, struct node *node)
{
    expr *results = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr));
    for (int i = 0; i < node->accumulators.count; i++) {
        const struct accumulator *a = &node->accumulators.items[i];
        expr term = a->factor ? expr_mul(g, a->term, a->factor) : a->term;
        if (node->inner)
            term = expr_const(g, term->type, accumulator_identity(a));
        results[i] = expr_rewrite(g, term, replace_accumulator, results);
    }
    node->accumulators.count = 0;
    node_rewrite(g, node, replace_accumulator, results);
    node->kind = NODE_MAP;
}

static void drop_inner_axes(struct graph *g, struct node *node)
{
    struct node frame = {0};
    expr replacements[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        const bool is_inner = node->inner & var_bit(i);
        replacements[i] =
            is_inner ? expr_index(g, 0) : node_add_outer(g, &frame, node->axes[i]->extent);
    }
    node_change_axes(g, node, &frame, replacements);
}

static bool spans_inner(const struct node *node)
{
    for (int i = 0; i < node->stores.count; i++) {
        if (store_spans_inner(node, &node->stores.items[i]))
            return true;
    }
    return false;
}

static void simplify_node(struct graph *g, struct node *node)
{
    simplify_axes(g, node);
    node_rewrite(g, node, NULL, NULL);
    const bool is_empty = expr_is(node_extent(g, node, node->inner), 0) && !spans_inner(node);
    if (node->kind != NODE_MAP && (!node->inner || is_empty)) {
        drop_accumulators(g, node);
        drop_inner_axes(g, node);
    }
}

bool simplify(struct graph *g, struct error *err)
{
    (void)err;
    for (int i = 0; i < g->values.count; i++)
        simplify_shape(g, &g->values.items[i]->shape);
    for (int i = 0; i < g->outputs.count; i++)
        simplify_shape(g, &g->outputs.items[i].shape);
    for (int i = 0; i < g->nodes.count; i++)
        simplify_node(g, g->nodes.items[i]);
    return true;
}
