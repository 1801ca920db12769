/* The elements of small tensors as expressions, found by running their producers symbolically. */
#include "ir/expr/pool.h"

#include <string.h>

enum {
    MAX_POINTS = 4096,
    MAX_CHAIN = 256
};

struct unrolling {
    const struct node *node;
    expr point[MAX_AXES];
    expr *results; /* of the accumulators, at this point of the outer axes */
    int chain;     /* how many readers are waiting for this node */
    bool failed;
};

static expr element_at(struct graph *g, struct value *value, int64_t offset, int chain);

static expr resolve_load(struct graph *g, expr e, const expr *args, void *context)
{
    const struct unrolling *u = context;
    if (e->op == OP_ACC)
        return u->results[e->number];
    if (e->op != OP_LOAD)
        return NULL;
    expr offset = shape_flatten(g, &e->source->shape, args);
    return expr_is_const(offset) ? element_at(g, e->source, offset->min, u->chain + 1) : NULL;
}

static expr at_point(struct graph *g, struct unrolling *u, expr e)
{
    e = expr_substitute(g, e, u->point, u->node->axis_count);
    return expr_rewrite(g, e, resolve_load, u);
}

/* Sets the axes in a mask to their `number`th combination. */
static void move_to(struct graph *g, struct unrolling *u, uint64_t axes, int64_t number)
{
    for (int i = u->node->axis_count - 1; i >= 0; i--) {
        if (axes & var_bit(i)) {
            u->point[i] = expr_index(g, number % u->node->axes[i]->extent->min);
            number /= u->node->axes[i]->extent->min;
        }
    }
}

static bool is_usable(expr element)
{
    return expr_suits_host(element) && element->depth <= MAX_CHAIN;
}

static expr fold_in(struct graph *g, struct unrolling *u, const struct accumulator *a, expr so_far)
{
    expr term = at_point(g, u, a->factor ? expr_mul(g, a->term, a->factor) : a->term);
    expr result = expr_binary(g, a->op, so_far, term);
    u->failed |= !is_usable(result);
    return result;
}

static expr accumulate(struct graph *g, struct unrolling *u, const struct accumulator *a)
{
    expr result = expr_const(g, a->term->type, accumulator_identity(a));
    const int64_t steps = node_extent(g, u->node, u->node->inner)->min;
    for (int64_t i = 0; i < steps && !u->failed; i++) {
        move_to(g, u, u->node->inner, i);
        result = fold_in(g, u, a, result);
    }
    return result;
}

static void store_elements(struct graph *g, struct unrolling *u, const struct store *store,
                           uint64_t axes)
{
    const int64_t steps = node_extent(g, u->node, axes)->min;
    expr offset = shape_flatten(g, &store->target->shape, store->position.at);
    for (int64_t i = 0; i < steps; i++) {
        move_to(g, u, axes, i);
        expr place = at_point(g, u, offset);
        expr element = at_point(g, u, store->element);
        if (expr_is_const(place) && is_usable(element))
            store->target->contents[place->min] = element;
    }
}

static void unroll_point(struct graph *g, struct unrolling *u)
{
    const struct node *node = u->node;
    u->failed = false;
    for (int i = 0; i < node->accumulators.count && !u->failed; i++)
        u->results[i] = accumulate(g, u, &node->accumulators.items[i]);
    for (int i = 0; i < node->stores.count && !u->failed; i++)
        store_elements(g, u, &node->stores.items[i],
                       store_spans_inner(node, &node->stores.items[i]) ? node->inner : 0);
}

static void unroll_scan(struct graph *g, struct unrolling *u)
{
    const struct node *node = u->node;
    const struct accumulator *folds = node->accumulators.items;
    u->failed = false;
    for (int a = 0; a < node->accumulators.count; a++)
        u->results[a] = expr_const(g, folds[a].term->type, accumulator_identity(&folds[a]));
    for (int64_t i = 0; i < node_extent(g, node, node->inner)->min && !u->failed; i++) {
        move_to(g, u, node->inner, i);
        for (int a = 0; a < node->accumulators.count; a++)
            u->results[a] = fold_in(g, u, &folds[a], u->results[a]);
        for (int s = 0; s < node->stores.count && !u->failed; s++)
            store_elements(g, u, &node->stores.items[s], 0);
    }
}

/* False if it is not known where the point writes. */
static bool scatter_point(struct graph *g, struct unrolling *u, int64_t size)
{
    const struct store *store = &u->node->stores.items[0];
    expr writes = at_point(g, u, u->node->condition);
    if (expr_is(writes, 0))
        return true;
    expr place = at_point(g, u, shape_flatten(g, &store->target->shape, store->position.at));
    if (!expr_is(writes, 1) || !expr_is_const(place) || place->min < 0 || place->min >= size)
        return false;
    expr *known = &store->target->contents[place->min];
    expr element = at_point(g, u, store->element);
    if (u->node->combine != COMBINE_REPLACE)
        element = *known ? expr_binary(g, u->node->combine, *known, element) : NULL;
    *known = element && is_usable(element) ? element : NULL;
    return true;
}

static void unroll_scatter(struct graph *g, struct unrolling *u)
{
    const struct move *move = &u->node->moves.items[0];
    const int64_t size = shape_size(g, &move->to->shape)->min;
    for (int64_t i = 0; i < size; i++)
        move->to->contents[i] = element_at(g, move->from, i, u->chain + 1);
    for (int64_t p = 0; p < node_extent(g, u->node, UINT64_MAX)->min; p++) {
        move_to(g, u, UINT64_MAX, p);
        if (!scatter_point(g, u, size)) {
            memset((void *)move->to->contents, 0, (size_t)size * sizeof(expr));
            return;
        }
    }
}

static bool is_small(expr size)
{
    return expr_is_const(size) && size->min <= MAX_POINTS;
}

static bool can_unroll(struct graph *g, const struct node *node)
{
    if (node_is_control(node) || node->kind == NODE_SORT || node->kind == NODE_FILTER)
        return false;
    for (int i = 0; i < node->axis_count; i++) {
        if (!is_small(node->axes[i]->extent))
            return false;
    }
    for (int i = 0; i < node->stores.count; i++) {
        if (!is_small(shape_size(g, &node->stores.items[i].target->shape)))
            return false;
    }
    return is_small(node_extent(g, node, UINT64_MAX)) &&
           is_small(node_extent(g, node, ~node->inner));
}

static void unroll(struct graph *g, const struct node *node, int chain)
{
    struct unrolling u = {.node = node, .chain = chain};
    u.results = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr));
    for (int i = 0; i < node->stores.count; i++) {
        struct value *target = node->stores.items[i].target;
        target->contents =
            arena_array(g->arena, (size_t)shape_size(g, &target->shape)->min, sizeof(expr));
        if (g->pool->scope)
            list_push(g->arena, &g->pool->scope->unrolled, target);
    }
    if (node->kind == NODE_SCATTER) {
        unroll_scatter(g, &u);
        return;
    }
    const int64_t points = node_extent(g, node, ~node->inner)->min;
    for (int64_t p = 0; p < points; p++) {
        move_to(g, &u, ~node->inner, p);
        (node->kind == NODE_SCAN ? unroll_scan : unroll_point)(g, &u);
    }
}

static expr element_at(struct graph *g, struct value *value, int64_t offset, int chain)
{
    expr size = shape_size(g, &value->shape);
    if (!expr_is_const(size) || offset < 0 || offset >= size->min)
        return NULL;
    if (value->data)
        return expr_const(g, value->type, scalar_load(value->type, value->data, offset));
    if (!value->contents && value->producer && chain < MAX_CHAIN && can_unroll(g, value->producer))
        unroll(g, value->producer, chain);
    return value->contents ? value->contents[offset] : NULL;
}

expr value_element(struct graph *g, struct value *value, int64_t offset)
{
    expr element = element_at(g, value, offset, 0);
    return element ? expr_rewrite(g, element, NULL, NULL) : NULL;
}
