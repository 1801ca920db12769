/* Matrix products. */
#include "frontend/ops/common/experts.h"

#include <math.h>

/* x[batch..., row, column], where a vector takes only `along`. */
static expr load_matrix(struct op *op, struct value *x, const struct shape *batch, const expr *at,
                        expr row, expr column, expr along)
{
    if (x->shape.rank == 1)
        return load_wide(op->g, x, &along);
    return load_wide(op->g, x, matrix_position(op, x, batch, at, row, column).at);
}

static struct value *lower_matmul(struct graph *g, struct op *op)
{
    struct value *a = op_expect_rank(op, 0, 1, MAX_RANK);
    struct value *b = op_input_alike(op, 1);
    op_expect_rank(op, 1, 1, MAX_RANK);
    const struct shape a_batch = batch_shape(a);
    const struct shape b_batch = batch_shape(b);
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
    return nest_store_as(g, &nest, a->type, node_contract(g, nest.node, term, factor));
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
    struct value *a = op_expect_rank(op, 0, op->opset < 29 ? 2 : 1, op->opset < 29 ? 2 : MAX_RANK);
    struct value *b = op_input_ranked(op, 1, 2);
    /* Opset 6 had to ask for what later ones always do. */
    attr_ignore(op, "broadcast");
    const int last = a->shape.rank - 1;
    const int a_inner = attr_int(op, "transA", 0) && last > 0 ? last - 1 : last;
    const int b_inner = attr_int(op, "transB", 0) ? 1 : 0;
    const expr depth = op_require_equal(op, a->shape.dims[a_inner], b->shape.dims[b_inner],
                                        "the inner dimensions");
    struct shape shape = a->shape;
    shape.dims[a_inner] = shape.dims[last];
    shape.dims[last] = b->shape.dims[1 - b_inner];
    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, depth);
    struct nest row = nest;
    row.at[last] = nest.at[a_inner];
    row.at[a_inner] = k;
    expr b_at[] = {k, k};
    b_at[1 - b_inner] = nest.at[last];
    const expr term = load_wide(g, a, row.at);
    expr result = scaled_by(op, node_contract(g, nest.node, term, load_wide(g, b, b_at)), "alpha");
    if (attr_float(op, "beta", 1) != 0 && op_has_input(op, 2)) {
        const expr c = broadcast_load(op, op_input_alike(op, 2), &shape, nest.at);
        result = expr_add(g, result, scaled_by(op, widen(g, c), "beta"));
    }
    return nest_store_as(g, &nest, a->type, result);
}

/* Each row meets the matrices that its indices pick, as in a mixture of experts. */
static struct value *lower_grouped_matmul(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, 2);
    struct value *w = op_input_ranked(op, 1, 3);
    struct value *groups = op_input_of(op, 2, SIGNED);
    op_expect_rank(op, 2, 2, 2);
    const int inner = attr_int(op, "transB", 0) ? 2 : 1;
    const expr *dims = w->shape.dims;
    op_require_equal(op, x->shape.dims[1], dims[inner], "the inner dimensions");
    const expr tokens =
        op_require_equal(op, x->shape.dims[0], groups->shape.dims[0], "the numbers of rows");
    const expr columns = dims[3 - inner];
    const struct nest check = map_begin(op, &groups->shape);
    const expr group = op_checked_index(op, expr_load(g, groups, check.at), dims[0],
                                        "a group index is out of range");
    const struct tiling tiling =
        tile_by_expert(op, nest_store_as(g, &check, TYPE_I32, group), dims[0]);
    struct value *bias = NULL;
    if (op_has_input(op, 3))
        bias = op_input_shaped(op, 3, 1U << x->type, &(struct shape){2, {dims[0], columns}});
    const struct expert_product p =
        expert_product_begin(op, &tiling, gather_into_tiles(op, &tiling, x), columns);
    expr w_at[] = {p.expert, p.k, p.k};
    w_at[3 - inner] = p.column;
    struct value *y = expert_product_store(op, &tiling, &p, load_wide(g, w, w_at), bias);
    const struct nest map =
        map_begin(op, &(struct shape){3, {tokens, groups->shape.dims[1], columns}});
    return nest_store(g, &map, load_from_tiles(g, &tiling, y, map.at[0], map.at[1], map.at[2]));
}

const struct op_row matmul_ops[] = {
    {"Gemm", 6, 2, 3, NUMBERS, lower_gemm, 0},
    {"GroupedMatMul", 29, 3, 4, FLOATS, lower_grouped_matmul, 0},
    {"MatMul", 1, 2, 2, NUMBERS, lower_matmul, 0},
    {0},
};
