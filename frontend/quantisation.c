#include "frontend/quantisation.h"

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

expr load_flat(struct graph *g, struct value *x, expr offset)
{
    const struct position position = shape_unflatten(g, &x->shape, offset);
    return expr_load(g, x, position.at);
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

struct quantised quantise_dynamically(struct op *op, struct value *x)
{
    struct graph *g = op->g;
    const struct reduction all = reduction_begin(g, &x->shape, axes_between(0, x->shape.rank));
    const expr element = expr_load(g, x, all.at);
    const expr zero = number_like(g, element, 0);
    const expr low = expr_min(g, node_accumulate(g, all.node, OP_MIN, element), zero);
    const expr high = expr_max(g, node_accumulate(g, all.node, OP_MAX, element), zero);
    const expr step = divide(g, expr_sub(g, high, low), expr_index(g, UINT8_MAX));
    const expr scale = expr_select(g, expr_equal(g, low, high), number_like(g, step, 1), step);
    const expr zero_point = quantise(g, TYPE_U8, divide(g, expr_sub(g, zero, low), scale), NULL);
    struct quantised q = {.scale = reduction_store(g, &all, false, scale)};
    q.zero = reduction_store(g, &all, false, zero_point);

    const struct nest map = nest_begin(op, NODE_MAP, &x->shape);
    const expr scaled = divide(g, expr_load(g, x, map.at), expr_load(g, q.scale, NULL));
    q.stored = nest_store(g, &map, quantise(g, TYPE_U8, scaled, expr_load(g, q.zero, NULL)));
    return q;
}
