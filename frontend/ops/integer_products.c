/* Matrix products and convolutions of 8-bit integers. Their sums are i32. */
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"
#include "frontend/ops/common/window.h"

/* A scale or zero point, made ready to broadcast: a vector lies along the axis that has `after`
 * others behind it. */
static struct value *align(struct op *op, struct value *x, int after)
{
    if (!x || (x->shape.rank != 1 && !has_one_element(op->g, x)))
        return x;
    struct shape shape = {0};
    for (int d = 0; !has_one_element(op->g, x) && d <= after; d++)
        shape_append(op, &shape, d == 0 ? x->shape.dims[0] : expr_index(op->g, 1));
    return reshape_value(op, x, &shape);
}

/* In the form that ir/centred.h describes. */
static expr load_centred(struct op *op, struct value *x, struct value *zero, const expr *at)
{
    struct graph *g = op->g;
    const expr element = expr_cast(g, TYPE_I32, expr_load(g, x, at));
    if (!zero)
        return element;
    return expr_sub(g, element, expr_cast(g, TYPE_I32, broadcast_load(op, zero, &x->shape, at)));
}

/* Sums, and what turns them into real numbers. */
struct product {
    struct value *sums;
    struct value *scales[2]; /* both broadcast to `sums`, like the bias */
    struct value *bias;      /* i32, or NULL */
    float alpha;
};

static struct value *as_matrix(struct op *op, struct value *x, bool is_row)
{
    return x->shape.rank == 1 ? add_dimension(op, x, is_row ? 0 : 1) : x;
}

/* Vectors count as matrices; drop_vector_axes() undoes that. */
static struct product multiply(struct op *op, const struct quantised *a, const struct quantised *b,
                               bool transposes_a, bool transposes_b)
{
    struct graph *g = op->g;
    if (a->stored->shape.rank == 0 || b->stored->shape.rank == 0)
        op_refuse(op, "a scalar is no matrix; use Mul");
    struct value *left = as_matrix(op, a->stored, true);
    struct value *right = as_matrix(op, b->stored, false);
    struct value *left_zero = align(op, a->zero, !transposes_a);
    struct value *right_zero = align(op, b->zero, transposes_b);
    const struct shape a_batch = batch_shape(left);
    const struct shape b_batch = batch_shape(right);
    const expr *a_dims = left->shape.dims + a_batch.rank;
    const expr *b_dims = right->shape.dims + b_batch.rank;
    const expr depth =
        op_require_equal(op, a_dims[!transposes_a], b_dims[transposes_b], "the inner dimensions");
    const struct shape batch = broadcast_shapes(op, &a_batch, &b_batch);
    struct shape shape = batch;
    shape_append(op, &shape, a_dims[transposes_a]);
    shape_append(op, &shape, b_dims[!transposes_b]);

    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, depth);
    const expr m = nest.at[batch.rank];
    const expr n = nest.at[batch.rank + 1];
    const struct position in_a =
        matrix_position(op, left, &batch, nest.at, transposes_a ? k : m, transposes_a ? m : k);
    const struct position in_b =
        matrix_position(op, right, &batch, nest.at, transposes_b ? n : k, transposes_b ? k : n);
    const expr term = load_centred(op, left, left_zero, in_a.at);
    const expr factor = load_centred(op, right, right_zero, in_b.at);
    const expr sum = node_contract(g, nest.node, term, factor);
    struct product product = {.sums = nest_store(g, &nest, sum), .alpha = 1};
    product.scales[0] = align(op, a->scale, 1);
    product.scales[1] = align(op, b->scale, 0);
    return product;
}

static struct value *drop_vector_axes(struct op *op, struct value *y, const struct quantised *a,
                                      const struct quantised *b)
{
    struct shape shape = batch_shape(y);
    if (a->stored->shape.rank > 1)
        shape_append(op, &shape, y->shape.dims[y->shape.rank - 2]);
    if (b->stored->shape.rank > 1)
        shape_append(op, &shape, y->shape.dims[y->shape.rank - 1]);
    return reshape_value(op, y, &shape);
}

static struct product convolve(struct op *op, const struct quantised *x, const struct quantised *w)
{
    struct graph *g = op->g;
    const struct shape *filter = &w->stored->shape;
    const struct window window = window_read(op, &x->stored->shape, filter);
    const struct groups groups = window_groups(op, &window, &x->stored->shape, filter);
    if ((x->zero && !has_one_element(g, x->zero)) || (x->scale && !has_one_element(g, x->scale)))
        op_refuse(op, "the input must have one scale and one zero point");
    struct value *input = x->stored;
    struct value *input_zero = align(op, x->zero, 0);
    struct value *zero = align(op, w->zero, filter->rank - 1);

    const struct shape shape = window_output_shape(&window, input->shape.dims[0], filter->dims[0]);
    const struct grouped_nest y = grouped_begin(op, &shape, groups.count, groups.outputs);
    struct position in_filter = {{y.nest.at[1], node_add_inner(g, y.nest.node, filter->dims[1])}};
    const struct tap tap = window_slide(g, &y.nest, &window);
    struct position in_input = {
        {y.nest.at[0], expr_add(g, expr_mul(g, y.group, groups.inputs), in_filter.at[1])}};
    for (int d = 0; d < window.rank; d++) {
        in_filter.at[2 + d] = tap.kernel[d];
        in_input.at[2 + d] = tap.input[d];
    }
    const expr term = zero_unless(g, tap.inside, load_centred(op, input, input_zero, in_input.at));
    const expr factor = load_centred(op, w->stored, zero, in_filter.at);
    const expr sum = node_contract(g, y.nest.node, term, factor);
    struct product product = {.sums = nest_store(g, &y.nest, sum), .alpha = 1};
    product.scales[0] = align(op, x->scale, 0);
    product.scales[1] = align(op, w->scale, window.rank);
    return product;
}

static expr load_real(struct op *op, struct value *x, const struct nest *map)
{
    return expr_cast(op->g, TYPE_F32, broadcast_load(op, x, &map->shape, map->at));
}

/* The factors are combined first, as ONNX Runtime does, so that results round the same way. */
static expr scaled_sum(struct op *op, const struct product *p, const struct nest *map, expr divisor)
{
    struct graph *g = op->g;
    expr sum = expr_load(g, p->sums, map->at);
    if (p->bias)
        sum = expr_add(g, sum, broadcast_load(op, p->bias, &map->shape, map->at));
    const expr first = times(g, load_real(op, p->scales[0], map), p->alpha);
    const expr factor = expr_mul(g, first, load_real(op, p->scales[1], map));
    return expr_mul(g, expr_cast(g, TYPE_F32, sum), divisor ? divide(g, factor, divisor) : factor);
}

/* The output's scale is input `scale`, and its zero point the next. */
static struct value *requantise(struct op *op, const struct product *p, int scale)
{
    const expr divisor = op_scalar(op, scale, FLOATS);
    const expr zero = op_scalar(op, scale + 1, BYTES);
    const struct nest map = map_begin(op, &p->sums->shape);
    const expr scaled = scaled_sum(op, p, &map, divisor);
    return nest_store(op->g, &map, quantise(op->g, zero->type, scaled, zero));
}

/* `bias` may be NULL. */
static struct value *to_float(struct op *op, const struct product *p, struct value *bias)
{
    const struct nest map = map_begin(op, &p->sums->shape);
    ensure(op->g->arena, p->scales[0]);
    expr real = scaled_sum(op, p, &map, NULL);
    if (bias)
        real = expr_add(op->g, real, load_real(op, bias, &map));
    return nest_store_as(op->g, &map, p->scales[0]->type, real);
}

enum product_kind {
    MATMUL,
    CONVOLUTION
};

static struct value *lower_integer(struct graph *g, struct op *op)
{
    (void)g;
    const struct quantised a = op_quantised(op, 0, -1, 2);
    const struct quantised b = op_quantised(op, 1, -1, 3);
    if (op->variant == CONVOLUTION)
        return convolve(op, &a, &b).sums;
    return drop_vector_axes(op, multiply(op, &a, &b, false, false).sums, &a, &b);
}

static struct value *lower_qlinear(struct graph *g, struct op *op)
{
    (void)g;
    const struct quantised a = op_quantised(op, 0, 1, 2);
    const struct quantised b = op_quantised(op, 3, 4, 5);
    struct product p =
        op->variant == MATMUL ? multiply(op, &a, &b, false, false) : convolve(op, &a, &b);
    p.bias = align(op, op_optional_input(op, 8, 1 << TYPE_I32), p.sums->shape.rank - 2);
    struct value *y = requantise(op, &p, 6);
    return op->variant == MATMUL ? drop_vector_axes(op, y, &a, &b) : y;
}

/* The first operand comes quantised, or as floats without the inputs that would describe it. */
static struct value *lower_matmul_to_float(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_input(op, 0);
    const bool is_real = x->type == TYPE_F32;
    const struct quantised a = is_real ? quantise_dynamically(op, x) : op_quantised(op, 0, 2, 4);
    const struct quantised b = is_real ? op_quantised(op, 1, 2, 3) : op_quantised(op, 1, 3, 5);
    const struct product product = multiply(op, &a, &b, false, false);
    struct value *bias = op_optional_input(op, is_real ? 4 : 6, FLOATS);
    return drop_vector_axes(op, to_float(op, &product, bias), &a, &b);
}

static struct value *lower_gemm(struct graph *g, struct op *op)
{
    (void)g;
    const struct quantised a = op_quantised(op, 0, 1, 2);
    const struct quantised b = op_quantised(op, 3, 4, 5);
    op_expect_rank(op, 0, 2, 2);
    op_expect_rank(op, 3, 2, 2);
    struct product product =
        multiply(op, &a, &b, attr_flag(op, "transA", false), attr_flag(op, "transB", false));
    product.bias = op_optional_input(op, 6, 1 << TYPE_I32);
    product.alpha = attr_float(op, "alpha", 1);
    return op_has_input(op, 7) ? requantise(op, &product, 7) : to_float(op, &product, NULL);
}

const struct op_row integer_product_ops[] = {
    {"ConvInteger", 10, 2, 4, BYTES, lower_integer, CONVOLUTION},
    {"MatMulInteger", 10, 2, 4, BYTES, lower_integer, MATMUL},
    {"QLinearConv", 10, 8, 9, BYTES, lower_qlinear, CONVOLUTION},
    {"QLinearMatMul", 10, 8, 8, BYTES, lower_qlinear, MATMUL},
    {"com.microsoft.DynamicQuantizeMatMul", 1, 3, 5, 1 << TYPE_F32, lower_matmul_to_float, 0},
    {"com.microsoft.MatMulIntegerToFloat", 1, 4, 7, BYTES, lower_matmul_to_float, 0},
    {"com.microsoft.QGemm", 1, 5, 9, BYTES, lower_gemm, 0},
    {0},
};
