/* Reductions over a sliding window, or over all the spatial dimensions. */
#include "frontend/ops/common/window.h"

struct pool {
    struct value *x;
    struct window window;
    struct nest nest;
    struct tap tap;
    expr element; /* under the tap; valid only where that is inside */
};

static struct pool pool_begin(struct graph *g, struct op *op)
{
    struct pool pool = {.x = op_input(op, 0)};
    const struct shape *input = &pool.x->shape;
    pool.window = window_read(op, input, NULL);
    const struct shape shape = window_output_shape(&pool.window, input->dims[0], input->dims[1]);
    pool.nest = nest_begin(op, NODE_REDUCE, &shape);
    pool.tap = window_slide(g, &pool.nest, &pool.window);
    pool.element = load_spatial(g, pool.x, pool.nest.at[0], pool.nest.at[1], pool.tap.input);
    return pool;
}

/* The same position's offset when the first dimension varies fastest. */
static expr to_column_major(struct graph *g, const struct shape *shape, expr offset)
{
    const struct position position = shape_unflatten(g, shape, offset);
    expr result = expr_index(g, 0);
    for (int d = shape->rank - 1; d >= 0; d--)
        result = expr_add(g, expr_mul(g, result, shape->dims[d]), position.at[d]);
    return result;
}

/* The offset in the whole input of the window's first largest element. */
static expr locate_largest(struct graph *g, const struct pool *pool, expr largest,
                           bool column_major)
{
    const struct shape *shape = &pool->x->shape;
    const struct shape plane = shape_between(shape, 2, shape->rank);
    const expr none = expr_cast(g, TYPE_I64, shape_size(g, &plane));
    const expr here = expr_cast(g, TYPE_I64, shape_flatten(g, &plane, pool->tap.input));
    const expr wins = expr_or(g, expr_equal(g, pool->element, largest), is_nan(g, pool->element));
    const expr candidate = expr_select(g, pool->tap.inside, expr_select(g, wins, here, none), none);
    expr offset = expr_cast(g, TYPE_INDEX, node_accumulate(g, pool->nest.node, OP_MIN, candidate));
    if (column_major)
        offset = to_column_major(g, &plane, offset);
    const struct shape planes = {3, {shape->dims[0], shape->dims[1], shape_size(g, &plane)}};
    const expr at[] = {pool->nest.at[0], pool->nest.at[1], offset};
    return expr_cast(g, TYPE_I64, shape_flatten(g, &planes, at));
}

static struct value *lower_max_pool(struct graph *g, struct op *op)
{
    const struct pool pool = pool_begin(g, op);
    const bool column_major = attr_flag(op, "storage_order", false);
    const expr lowest = expr_const(g, pool.element->type, dtype_lowest(pool.element->type));
    const expr largest = node_accumulate(g, pool.nest.node, OP_MAX,
                                         expr_select(g, pool.tap.inside, pool.element, lowest));
    const expr place =
        op_wants_output(op, 1) ? locate_largest(g, &pool, largest, column_major) : NULL;
    struct value *result = nest_store_as(g, &pool.nest, pool.x->type, largest);
    if (place)
        op_set_output(op, 1, nest_store(g, &pool.nest, place));
    return result;
}

/* How many taps of the window at `output` fall in the input, or in it and its declared padding. */
static expr count_taps(struct graph *g, const struct window_axis *axis, expr output,
                       bool with_padding)
{
    const expr zero = expr_index(g, 0);
    const expr dilation = expr_index(g, axis->dilation);
    const expr start = window_start(g, axis, output);
    const expr limit = with_padding ? expr_add(g, axis->input, axis->pad_end) : axis->input;
    const expr skipped = with_padding ? zero : expr_ceil_div(g, expr_sub(g, zero, start), dilation);
    const expr end =
        expr_min(g, axis->kernel, expr_ceil_div(g, expr_sub(g, limit, start), dilation));
    return expr_sub(g, end, expr_max(g, skipped, zero));
}

static struct value *lower_average_pool(struct graph *g, struct op *op)
{
    const struct pool pool = pool_begin(g, op);
    const bool with_padding = attr_flag(op, "count_include_pad", false);
    const expr sum = nest_sum(g, &pool.nest, zero_unless(g, pool.tap.inside, pool.element));
    expr count = number_like(g, sum, 1);
    /* Of a window that is larger than the padded input, ONNX Runtime then counts every tap. */
    const bool counts_all = with_padding && op->opset < 19 && !attr_flag(op, "ceil_mode", false);
    for (int d = 0; d < pool.window.rank; d++) {
        const struct window_axis *axis = &pool.window.axes[d];
        const expr taps =
            counts_all ? axis->kernel : count_taps(g, axis, pool.nest.at[2 + d], with_padding);
        count = expr_mul(g, count, expr_cast(g, sum->type, expr_max(g, taps, expr_index(g, 1))));
    }
    return nest_store_as(g, &pool.nest, pool.x->type, divide(g, sum, count));
}

static expr raise_magnitude(struct graph *g, expr x, double p)
{
    return expr_binary(g, OP_POW, expr_unary(g, OP_ABS, x), number_like(g, x, p));
}

static struct value *lower_lp_pool(struct graph *g, struct op *op)
{
    const struct pool pool = pool_begin(g, op);
    const double p = (double)attr_size(op, "p", 1, 2);
    const expr power = raise_magnitude(g, pool.element, p);
    const expr sum = nest_sum(g, &pool.nest, zero_unless(g, pool.tap.inside, power));
    return nest_store_as(g, &pool.nest, pool.x->type, raise_magnitude(g, sum, 1 / p));
}

enum global_pool {
    GLOBAL_AVERAGE,
    GLOBAL_LP,
    GLOBAL_MAX
};

static struct value *lower_global_pool(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const struct nest plane =
        nest_across(g, NODE_REDUCE, &x->shape, axes_between(2, x->shape.rank));
    expr result = load_wide(g, x, plane.at);
    if (op->variant == GLOBAL_MAX) {
        result = node_accumulate(g, plane.node, OP_MAX, result);
    } else if (op->variant == GLOBAL_AVERAGE) {
        result = divide(g, nest_sum(g, &plane, result), plane.count);
    } else {
        const double p = (double)attr_size(op, "p", 1, 2);
        result = nest_sum(g, &plane, raise_magnitude(g, result, p));
        result = raise_magnitude(g, result, 1 / p);
    }
    return reduction_store(g, &plane, true, expr_cast(g, x->type, result));
}

const struct op_row pooling_ops[] = {
    {"AveragePool", 1, 1, 1, FLOATS, lower_average_pool, 0},
    {"GlobalAveragePool", 1, 1, 1, FLOATS, lower_global_pool, GLOBAL_AVERAGE},
    {"GlobalLpPool", 2, 1, 1, FLOATS, lower_global_pool, GLOBAL_LP},
    {"GlobalMaxPool", 1, 1, 1, FLOATS, lower_global_pool, GLOBAL_MAX},
    {"LpPool", 2, 1, 1, FLOATS, lower_lp_pool, 0},
    {"MaxPool", 1, 1, 1, NUMBERS, lower_max_pool, 0},
    {0},
};
