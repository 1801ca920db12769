#include "passes/passes.h"

#include "passes/usage.h"

static void simplify_axes(struct graph *g, struct node *node)
{
    struct node frame = {0};
    expr replacements[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        expr extent = expr_rewrite(g, node->axes[i]->extent, NULL, NULL);
        const bool is_inner = node->inner & var_bit(i);
        replacements[i] = node_add_axis(g, &frame, extent, is_inner);
    }
    node_change_axes(g, node, &frame, replacements);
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

/* One point is first in order, and has no rival. */
static void drop_order(struct graph *g, struct node *node)
{
    node->stores.items[0].element =
        node->kind == NODE_SORT ? expr_number(g, TYPE_I32, 0)
                                : expr_select(g, expr_less(g, expr_index(g, 0), node->limit),
                                              node->condition, expr_bool(g, false));
    node->accumulators.count = 0;
    node->condition = NULL;
    node->limit = NULL;
    node->kind = NODE_MAP;
}

static void simplify_kernel(struct graph *g, struct node *node)
{
    for (int i = 0; i < node->stores.count; i++) {
        struct value *target = node->stores.items[i].target;
        target->shape = shape_simplified(g, &target->shape);
    }
    simplify_axes(g, node);
    node_rewrite(g, node, NULL, NULL);
    const bool is_empty = expr_is(node_extent(g, node, node->inner), 0) && !node_stores_inner(node);
    if (node->kind == NODE_MAP || node->kind == NODE_SCATTER || (node->inner && !is_empty))
        return;
    if (node->kind == NODE_SORT || node->kind == NODE_FILTER)
        drop_order(g, node);
    else
        drop_accumulators(g, node);
    drop_inner_axes(g, node);
}

/* What a move sets keeps its shape: that must hold before the node's requirements are checked. */
static void simplify_control(struct graph *g, struct node *node)
{
    for (int i = 0; i < node->definitions.count; i++) {
        expr *size = &node->definitions.items[i].size;
        *size = *size ? expr_rewrite(g, *size, NULL, NULL) : NULL;
    }
    if (closes_region(node))
        region_leave(g);
    node_rewrite(g, node, NULL, NULL);
    assume_after(g, node);
}

/* Stands in for what a region that never runs would have moved to `to`, or stacked in it. */
static struct value *placeholder(struct graph *g, const struct node *opener, const struct value *to,
                                 int first_dim)
{
    struct shape shape = {0};
    for (int d = first_dim; d < to->shape.rank; d++) {
        expr dim = to->shape.dims[d];
        shape.dims[shape.rank++] = dim->moment < opener->moment ? dim : expr_index(g, 0);
    }
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, &shape);
    return node_store(g, map, &shape, position.at, expr_number(g, to->type, 0));
}

/* Its nodes could come to any nonsense, such as a negative size. Returns the place of the last. */
static int empty_region(struct graph *g, const struct node_list *nodes, int place)
{
    struct node *opener = nodes->items[place];
    for (int depth = 0; depth > 0 || !closes_region(nodes->items[place + 1]); place++)
        depth += opens_region(nodes->items[place + 1]) - closes_region(nodes->items[place + 1]);
    struct node *closer = nodes->items[place + 1];
    opener->requirements.count = 0;
    for (int i = 0; i < closer->definitions.count; i++)
        closer->definitions.items[i].size = expr_index(g, 0);
    for (int i = 0; i < closer->moves.count; i++)
        closer->moves.items[i].from = placeholder(g, opener, closer->moves.items[i].to, 0);
    for (int i = 0; i < closer->stacks.count; i++)
        closer->stacks.items[i].from = placeholder(g, opener, closer->stacks.items[i].to, 1);
    return place;
}

/* Whether later facts have fixed all of its symbols, at sizes for which it is false. */
static bool is_refuted(struct graph *g, expr holds, int64_t *sizes)
{
    const struct expr_list parts = expr_parts(g, g->arena, &holds, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op != OP_SYMBOL)
            continue;
        const expr size = expr_rewrite(g, parts.items[i], NULL, NULL);
        if (!expr_is_const(size))
            return false;
        sizes[parts.items[i]->number] = size->constant.i;
    }
    return !expr_evaluate(g, holds, sizes).i;
}

static bool check_requirements(struct graph *g, struct error *err)
{
    int64_t *sizes = arena_array(g->arena, (size_t)g->symbols.count, sizeof *sizes);
    for (int i = 0; i < g->requirements.count; i++)
        if (is_refuted(g, g->requirements.items[i].holds, sizes))
            return error_set(err, "%s, which the model's other sizes rule out",
                             g->requirements.items[i].message);
    return true;
}

bool simplify(struct graph *g, struct error *err)
{
    if (!check_requirements(g, err))
        return false;
    for (int i = 0; i < g->inputs.count; i++) {
        struct value *input = g->inputs.items[i].value;
        input->shape = shape_simplified(g, &input->shape);
    }
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        (node_is_control(node) ? simplify_control : simplify_kernel)(g, node);
        list_push(g->arena, &g->nodes, node);
        if (opens_region(node) && expr_is(node->condition, 0))
            i = empty_region(g, &nodes, i);
    }
    for (int i = 0; i < g->outputs.count; i++)
        g->outputs.items[i].shape = shape_simplified(g, &g->outputs.items[i].shape);
    return true;
}
