/* A QDQ model spells integer arithmetic as float operators between DequantizeLinear and
 * QuantizeLinear. This finds the integers again. Products sum bytes and are scaled afterwards, and
 * whatever else reads dequantised bytes converts them as it loads them, so no floats are stored. */
#include "passes/passes.h"

#include "base/integers.h"
#include "passes/integers/requantise.h"
#include "passes/usage.h"

#include <math.h>

enum {
    LARGEST_POOL = 49 /* a longer maximum is quicker in floats */
};

/* Appends a node that stores the accumulator's own result, and returns a load of that. */
static expr store_accumulator(struct graph *g, const struct node *node, struct accumulator a)
{
    struct node *copy = node_copy(g, node);
    const struct store *store = node->stores.items;
    copy->accumulators.items[0] = a;
    copy->stores.count = 0;
    copy->precision = PRECISION_FP32;
    struct value *results = node_store(g, copy, &store->target->shape, store->position.at,
                                       expr_acc(g, 0, a.term->type));
    return expr_load(g, results, store->position.at);
}

/* What is left of the node is a map, which a later quantisation can see through. */
static void keep_epilogue(struct graph *g, struct node *node, expr result)
{
    struct store *store = node->stores.items;
    store->element = expr_rewrite(g, store->element, replace_accumulator, &result);
    node->kind = NODE_MAP;
    node->precision = PRECISION_FP32;
    node->accumulators.count = 0;
    drop_inner_axes(g, node);
}

static double largest_magnitude(const struct centred *c)
{
    if (!expr_is_const(c->zero))
        return UINT8_MAX;
    const int64_t zero = c->zero->constant.i;
    return (double)larger(dtype_highest(c->byte->type).i - zero,
                          zero - dtype_lowest(c->byte->type).i);
}

static bool find_scaled(struct survey *s, const struct node *node, expr e, struct scaled *out)
{
    const struct expr_list parts = expr_parts(s->g, s->g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        if (source && !origin_of(s, source)->size)
            return false;
    }
    return as_scaled(s->g, expand(s, e), node->inner, out);
}

static void multiply_bytes(struct survey *s, struct node *node)
{
    struct graph *g = s->g;
    const struct accumulator *sum = node->accumulators.items;
    struct scaled a;
    struct scaled b;
    if (!find_scaled(s, node, sum->term, &a) || !find_scaled(s, node, sum->factor, &b))
        return;
    const double terms = (double)node_extent(g, node, node->inner)->max;
    if (terms * largest_magnitude(&a.centred) * largest_magnitude(&b.centred) >= SUM_LIMIT)
        return;
    expr sums = store_accumulator(g, node,
                                  (struct accumulator){OP_ADD, centred_element(g, &a.centred),
                                                       centred_element(g, &b.centred)});
    if (sums->op == OP_LOAD)
        origin_of(s, sums->source)->is_sum = true;
    expr scale = evaluate(g, node, expr_mul(g, a.scale, b.scale));
    keep_epilogue(g, node, expr_mul(g, expr_cast(g, TYPE_F32, sums), scale));
}

/* Floats add whole numbers exactly, so the order of the sum no longer matters. */
static void sum_bytes(struct survey *s, struct node *node)
{
    struct graph *g = s->g;
    struct scaled x;
    if (!find_scaled(s, node, node->accumulators.items[0].term, &x))
        return;
    node->accumulators.items[0].term = expr_cast(g, TYPE_F32, centred_element(g, &x.centred));
    expr sum = expr_mul(g, expr_acc(g, 0, TYPE_F32), x.scale);
    struct store *store = node->stores.items;
    store->element = expr_rewrite(g, store->element, replace_accumulator, &sum);
}

static void pool_bytes(struct survey *s, struct node *node)
{
    struct graph *g = s->g;
    expr term = node->accumulators.items[0].term;
    expr taps = node_extent(g, node, node->inner);
    const bool is_padded = term->op == OP_SELECT && expr_is(term->args[2], -INFINITY);
    struct scaled x;
    if (taps->min < 1 || taps->max > LARGEST_POOL ||
        !find_scaled(s, node, is_padded ? term->args[1] : term, &x) ||
        !expr_is(x.centred.guard, 1) ||
        !always_holds(g, node, expr_less(g, expr_number(g, TYPE_F32, 0), x.scale)))
        return;
    expr byte = x.centred.byte;
    if (is_padded)
        byte = expr_select(g, term->args[0], byte,
                           expr_const(g, byte->type, dtype_lowest(byte->type)));
    expr largest = store_accumulator(g, node, (struct accumulator){OP_MAX, byte, NULL});
    expr centred =
        expr_sub(g, expr_cast(g, TYPE_F32, largest), expr_cast(g, TYPE_F32, x.centred.zero));
    keep_epilogue(g, node, expr_mul(g, centred, x.scale));
}

static void reduce_integers(struct survey *s, struct node *node)
{
    if ((node->kind != NODE_CONTRACT && node->kind != NODE_REDUCE) ||
        node->accumulators.count != 1 || node->stores.count != 1 || node_stores_inner(node))
        return;
    struct accumulator *a = node->accumulators.items;
    if (a->factor && a->term->type == TYPE_I32) {
        a->term = expand(s, a->term);
        a->factor = expand(s, a->factor);
    } else if (a->factor) {
        multiply_bytes(s, node);
    } else if (a->op == OP_ADD) {
        sum_bytes(s, node);
    } else if (a->op == OP_MAX) {
        pool_bytes(s, node);
    }
}

static bool has_computed_bytes(const struct graph *g)
{
    for (int i = 0; i < g->values.count; i++) {
        if (dtype_is_byte(g->values.items[i]->type) && !g->values.items[i]->data)
            return true;
    }
    return false;
}

bool keep_integers(struct graph *g, struct error *err)
{
    (void)err;
    if (!has_computed_bytes(g))
        return true;
    const bool *is_pinned = find_pinned(g);
    const struct node_list nodes = take_nodes(g);
    struct survey s = {.g = g};
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        if (!node_is_control(node)) {
            reduce_integers(&s, node);
            requantise(&s, node, is_pinned[node->stores.items[0].target->id]);
            inline_dequantised(&s, node);
            note_result(&s, node);
        }
        list_push(g->arena, &g->nodes, node);
    }
    return true;
}
