/* Matrix products. */
#include "frontend/op.h"

#include <math.h>

static struct shape batch_of(const struct value *x)
{
    return shape_between(&x->shape, 0, x->shape.rank - 2);
}

/* x[batch..., row, column], where a vector takes only `along`. */
static expr load_matrix(struct op *op, struct value *x, const struct shape *batch, const expr *at,
                        expr row, expr column, expr along)
{
    if (x->shape.rank == 1)
        return load_wide(op->g, x, &along);
    const struct shape own = batch_of(x);
    struct position source = broadcast_position(op, &own, batch, at);
    source.at[own.rank] = row;
    source.at[own.rank + 1] = column;
    return load_wide(op->g, x, source.at);
}

static struct value *lower_matmul(struct graph *g, struct op *op)
{
    struct value *a = op_input(op, 0);
    struct value *b = op_input_alike(op, 1);
    op_expect_rank(op, 0, 1, MAX_RANK);
    op_expect_rank(op, 1, 1, MAX_RANK);
    const struct shape a_batch = batch_of(a);
    const struct shape b_batch = batch_of(b);
    const expr depth = op_require_equal(op, a->shape.dims[a->shape.rank - 1],
                                        b->shape.dims[b_batch.rank], "the inner dimensions");
    const struct shape batch = broadcast_shapes(op, &a_batch, &b_batch);
    struct shape shape = batch;
    if (a->shape.rank > 1)
        shape_append(op, &shape, a->shape.dims[a->shape.rank - 2]);
    if (b->shape.rank > 1)
        shape_append(op, &shape, b->shape.dims[b->shape.rank - 1]);
    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, depth);
    const expr m = a->shape.rank > 1 ? nest.at[batch.rank] : NULL;
    const expr n = b->shape.rank > 1 ? nest.at[shape.rank - 1] : NULL;
    const expr term = load_matrix(op, a, &batch, nest.at, m, k, k);
    const expr factor = load_matrix(op, b, &batch, nest.at, k, n, k);
    return nest_store(g, &nest, expr_cast(g, a->type, node_contract(g, nest.node, term, factor)));
}

static expr scaled_by(struct op *op, expr x, const char *attribute)
{
    const float scale = attr_float(op, attribute, 1);
    if (!dtype_is_float(x->type) && scale != floorf(scale))
        op_refuse(op, "attribute '%s' must be a whole number for integer inputs", attribute);
    if (!dtype_is_float(x->type))
        return expr_mul(op->g, x, expr_cast(op->g, x->type, expr_number(op->g, TYPE_I64, scale)));
    return times(op->g, x, scale);
}

static struct value *lower_gemm(struct graph *g, struct op *op)
{
    struct value *a = op_input(op, 0);
    struct value *b = op_input_alike(op, 1);
    op_expect_rank(op, 0, 2, 2);
    op_expect_rank(op, 1, 2, 2);
    /* Opset 6 had to ask for what later ones always do. */
    attr_ignore(op, "broadcast");
    const int a_rows = attr_flag(op, "transA", false) ? 1 : 0;
    const int b_rows = attr_flag(op, "transB", false) ? 1 : 0;
    const expr depth = op_require_equal(op, a->shape.dims[1 - a_rows], b->shape.dims[b_rows],
                                        "the inner dimensions");
    const struct shape shape = {2, {a->shape.dims[a_rows], b->shape.dims[1 - b_rows]}};
    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, depth);
    expr a_at[] = {k, k};
    expr b_at[] = {k, k};
    a_at[a_rows] = nest.at[0];
    b_at[1 - b_rows] = nest.at[1];
    const expr term = load_wide(g, a, a_at);
    expr result = scaled_by(op, node_contract(g, nest.node, term, load_wide(g, b, b_at)), "alpha");
    if (attr_float(op, "beta", 1) != 0 && op_has_input(op, 2)) {
        const expr c = broadcast_load(op, op_input_alike(op, 2), &shape, nest.at);
        result = expr_add(g, result, scaled_by(op, widen(g, c), "beta"));
    }
    return nest_store(g, &nest, expr_cast(g, a->type, result));
}

static const struct op_row rows[] = {
    {"Gemm", 6, 2, 3, NUMBERS, lower_gemm, 0},
    {"MatMul", 1, 2, 2, NUMBERS, lower_matmul, 0},
};

const struct op_family matmul_ops = {"", rows, COUNT_OF(rows)};
