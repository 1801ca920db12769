#include "frontend/ops/common/quantisation.h"

struct quantised op_quantised(struct op *op, int stored, int scale, int zero)
{
    struct quantised q = {.stored = op_input_of(op, stored, BYTES)};
    if (scale >= 0)
        q.scale = op_input_of(op, scale, FLOATS);
    if (op_has_input(op, zero))
        q.zero = op_input_of(op, zero, 1U << q.stored->type);
    return q;
}

bool has_one_element(struct graph *g, const struct value *x)
{
    return expr_is(shape_size(g, &x->shape), 1);
}

expr centre(struct graph *g, expr x, expr zero)
{
    if (zero && x->type == TYPE_I32)
        return expr_cast(g, TYPE_F32, expr_sub(g, x, zero));
    x = expr_cast(g, TYPE_F32, x);
    return zero ? expr_sub(g, x, expr_cast(g, TYPE_F32, zero)) : x;
}

expr quantise(struct graph *g, enum dtype type, expr scaled, expr zero)
{
    const expr rounded = expr_unary(g, OP_ROUND, scaled);
    if (!zero || expr_is(zero, 0))
        return expr_cast(g, type, rounded);
    return expr_cast(g, type, expr_add(g, rounded, expr_cast(g, rounded->type, zero)));
}

struct grid {
    expr scale;
    expr zero;
};

/* The 256 steps that span 0 and the elements of a reduction. */
static struct grid fit_grid(struct graph *g, struct node *node, expr element)
{
    const expr zero = number_like(g, element, 0);
    const expr low = expr_min(g, node_accumulate(g, node, OP_MIN, element), zero);
    const expr high = expr_max(g, node_accumulate(g, node, OP_MAX, element), zero);
    const expr step = divide(g, expr_sub(g, high, low), expr_index(g, UINT8_MAX));
    const expr scale = expr_select(g, expr_equal(g, low, high), number_like(g, step, 1), step);
    return (struct grid){scale,
                         quantise(g, TYPE_U8, divide(g, expr_sub(g, zero, low), scale), NULL)};
}

struct quantised quantise_dynamically(struct op *op, struct value *x)
{
    struct graph *g = op->g;
    const struct nest all = nest_across(g, NODE_REDUCE, &x->shape, axes_between(0, x->shape.rank));
    const struct grid grid = fit_grid(g, all.node, expr_load(g, x, all.at));
    struct quantised q = {.scale = reduction_store(g, &all, false, grid.scale)};
    q.zero = reduction_store(g, &all, false, grid.zero);

    const struct nest map = map_begin(op, &x->shape);
    const expr scaled = divide(g, expr_load(g, x, map.at), expr_load(g, q.scale, NULL));
    q.stored = nest_store(g, &map, quantise(g, TYPE_U8, scaled, expr_load(g, q.zero, NULL)));
    return q;
}

struct value *round_to_bytes(struct op *op, struct value *x, struct axes axes)
{
    struct graph *g = op->g;
    const struct nest slice = nest_across(g, NODE_REDUCE, &x->shape, axes);
    const expr element = expr_load(g, x, slice.at);
    const struct grid grid = fit_grid(g, slice.node, element);
    const expr stored = quantise(g, TYPE_U8, divide(g, element, grid.scale), grid.zero);
    return nest_store(g, &slice, expr_mul(g, centre(g, stored, grid.zero), grid.scale));
}

struct value *dequantise(struct op *op, const struct quantised *q)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &q->stored->shape);
    const expr zero = q->zero ? broadcast_load(op, q->zero, &map.shape, map.at) : NULL;
    const expr scale = expr_cast(g, TYPE_F32, broadcast_load(op, q->scale, &map.shape, map.at));
    return nest_store(g, &map,
                      expr_mul(g, centre(g, expr_load(g, q->stored, map.at), zero), scale));
}

expr cast_saturating(struct graph *g, enum dtype type, expr x)
{
    const double largest = dtype_format(type)->largest;
    x = x->type == TYPE_F64 ? x : expr_cast(g, TYPE_F32, x);
    return expr_cast(g, type, clamp(g, x, number_like(g, x, -largest), number_like(g, x, largest)));
}
