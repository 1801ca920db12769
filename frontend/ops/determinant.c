/* Det, by Gaussian elimination with partial pivoting: a loop with one iteration for each column. */
#include "frontend/ops/common/pieces.h"

#include "ir/control.h"

/* [matrix, row, column] */
static expr entry(struct graph *g, struct value *a, expr matrix, expr row, expr column)
{
    return expr_load(g, a, (expr[]){matrix, row, column});
}

/* For each matrix, the row from `k` on that is largest in column `k`. */
static struct value *choose_pivots(struct graph *g, struct value *a, expr k)
{
    const struct shape rows = shape_between(&a->shape, 0, 2);
    const struct nest r = nest_along(g, NODE_REDUCE, &rows, 1);
    const expr magnitude = expr_unary(g, OP_ABS, entry(g, a, r.at[0], r.at[1], k));
    const expr merit =
        expr_select(g, expr_less(g, r.at[1], k), number_like(g, magnitude, -1), magnitude);
    const expr loses = expr_less(g, merit, node_accumulate(g, r.node, OP_MAX, merit));
    const expr row = zero_unless(g, expr_not(g, loses), expr_cast(g, TYPE_I32, r.at[1]));
    return reduction_store(g, &r, false, node_accumulate(g, r.node, OP_MAX, row));
}

/* Row `k` takes the pivot's place. Only the rows after it are read again. */
static struct value *eliminate(struct op *op, struct value *a, struct value *pivots, expr k)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &a->shape);
    const expr *at = map.at;
    const expr p = nearest_index(g, expr_load(g, pivots, at), a->shape.dims[1]);
    const expr row = expr_select(g, expr_equal(g, at[1], p), k, at[1]);
    const expr pivot = entry(g, a, at[0], p, k);
    const expr ratio = zero_unless(g, expr_not(g, equals(g, pivot, 0)),
                                   divide(g, entry(g, a, at[0], row, k), pivot));
    const expr removed = expr_mul(g, ratio, entry(g, a, at[0], p, at[2]));
    return nest_store(g, &map, expr_sub(g, entry(g, a, at[0], row, at[2]), removed));
}

static struct value *multiply_pivots(struct op *op, struct value *product, struct value *a,
                                     struct value *pivots, expr k)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &product->shape);
    const expr p = nearest_index(g, expr_load(g, pivots, map.at), a->shape.dims[1]);
    const expr y = expr_mul(g, expr_load(g, product, map.at), entry(g, a, map.at[0], p, k));
    return nest_store(g, &map, expr_select(g, expr_equal(g, p, k), y, expr_unary(g, OP_NEG, y)));
}

static struct value *lower_det(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const struct shape batch = batch_shape(x);
    const expr size = op_require_equal(op, x->shape.dims[batch.rank], x->shape.dims[batch.rank + 1],
                                       "the numbers of rows and columns");
    const struct shape flat = {3, {shape_size(g, &batch), size, size}};
    struct value *a = convert_value(op, reshape_value(op, x, &flat), dtype_for_arithmetic(x->type));
    struct value *product =
        filled_with(op, &(struct shape){1, {flat.dims[0]}}, expr_number(g, a->type, 1));

    struct loop *loop = loop_begin(g, size);
    const expr k = loop_counter(loop);
    product = loop_carry(g, loop, product, 0);
    a = loop_carry(g, loop, a, 0);
    struct value *pivots = choose_pivots(g, a, k);
    struct value *next[] = {multiply_pivots(op, product, a, pivots, k), NULL};
    next[1] = eliminate(op, a, pivots, k);
    product = loop_end(g, loop, expr_bool(g, true), next, NULL, 0)[0];
    return reshape_value(op, convert_value(op, product, x->type), &batch);
}

const struct op_row determinant_ops[] = {
    {"Det", 11, 1, 1, FLOATS, lower_det, 0},
    {0},
};
