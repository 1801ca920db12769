/* Reductions along axes, and the softmax family that is built on them. */
#include "frontend/lowering/op.h"

#include <math.h>

enum reduce {
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
    REDUCE_MAX,
    REDUCE_MEAN,
    REDUCE_MIN,
    REDUCE_PROD,
    REDUCE_SUM,
    REDUCE_SUM_SQUARE
};

static expr as_real(struct graph *g, expr x)
{
    return dtype_is_float(x->type) ? x : expr_cast(g, TYPE_F64, x);
}

static expr log_sum_exp(struct graph *g, struct node *node, expr x)
{
    const expr largest = node_accumulate(g, node, OP_MAX, x);
    /* Subtracting an infinite maximum would make NaN of a result that is just that infinity. */
    const expr shift = expr_select(g, equals(g, expr_unary(g, OP_ABS, largest), INFINITY),
                                   number_like(g, x, 0), largest);
    const expr sum = node_accumulate(g, node, OP_ADD, expr_unary(g, OP_EXP, expr_sub(g, x, shift)));
    return expr_add(g, expr_unary(g, OP_LOG, sum), shift);
}

static expr reduce(struct graph *g, enum reduce how, const struct nest *row, expr x)
{
    switch (how) {
    case REDUCE_L1:
        return reduce(g, REDUCE_SUM, row, expr_unary(g, OP_ABS, x));
    case REDUCE_L2:
        return expr_unary(g, OP_SQRT, reduce(g, REDUCE_SUM_SQUARE, row, as_real(g, x)));
    case REDUCE_LOG_SUM:
        return expr_unary(g, OP_LOG, reduce(g, REDUCE_SUM, row, as_real(g, x)));
    case REDUCE_LOG_SUM_EXP:
        return log_sum_exp(g, row->node, as_real(g, x));
    case REDUCE_MAX:
        return node_accumulate(g, row->node, OP_MAX, x);
    case REDUCE_MEAN:
        x = dtype_is_float(x->type) || x->type == TYPE_U64 ? x : expr_cast(g, TYPE_I64, x);
        /* The mean of nothing is 0, as in ONNX Runtime; an EmbeddingBag's empty bag needs that. */
        return divide(g, reduce(g, REDUCE_SUM, row, x), expr_max(g, row->count, expr_index(g, 1)));
    case REDUCE_MIN:
        return node_accumulate(g, row->node, OP_MIN, x);
    case REDUCE_PROD:
        return node_accumulate(g, row->node, OP_MUL, x);
    case REDUCE_SUM_SQUARE:
        return reduce(g, REDUCE_SUM, row, expr_mul(g, x, x));
    default:
        return nest_sum(g, row, x);
    }
}

/* An axis may be listed twice, as in ONNX Runtime. */
static struct axes read_axes(struct op *op, int rank)
{
    const struct ints list = op_moved_ints(op, "axes", op->variant == REDUCE_SUM ? 13 : 18, 1);
    struct axes axes = {0};
    for (int i = 0; i < list.count; i++) {
        const int axis = op_axis(op, list.items[i], rank);
        if (!axes_have(&axes, axis))
            axes_add(&axes, axis);
    }
    return axes;
}

static struct value *lower_reduce(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct axes axes = read_axes(op, x->shape.rank);
    if (!attr_flag(op, "noop_with_empty_axes", false) && axes.count == 0)
        axes = axes_between(0, x->shape.rank);
    const struct nest row = nest_across(g, NODE_REDUCE, &x->shape, axes);
    expr element = load_wide(g, x, row.at);
    if (x->type == TYPE_BOOL)
        element = expr_cast(g, TYPE_U8, element);
    const expr result = expr_cast(g, x->type, reduce(g, op->variant, &row, element));
    return reduction_store(g, &row, attr_flag(op, "keepdims", true), result);
}

/* The first or last position of the extreme along a row of one axis. A NaN is the most extreme. */
static expr locate_extreme(struct graph *g, const struct nest *row, int axis, enum expr_op extreme,
                           bool last, expr x)
{
    const enum dtype type = row->count->max <= INT32_MAX ? TYPE_I32 : TYPE_I64;
    const expr best = node_accumulate(g, row->node, extreme, x);
    const expr wins = expr_or(g, expr_equal(g, x, best), is_nan(g, x));
    const expr here = expr_cast(g, type, row->at[axis]);
    const expr none = expr_const(g, type, last ? dtype_lowest(type) : dtype_highest(type));
    return node_accumulate(g, row->node, last ? OP_MAX : OP_MIN, expr_select(g, wins, here, none));
}

static struct value *lower_arg_extreme(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, 0, x->shape.rank);
    op_require(op, at_least(g, x->shape.dims[axis], 1), "the axis is empty");
    const struct nest row = nest_along(g, NODE_REDUCE, &x->shape, axis);
    const bool last = attr_flag(op, "select_last_index", false);
    const expr place = locate_extreme(g, &row, axis, op->variant, last, load_wide(g, x, row.at));
    return reduction_store(g, &row, attr_flag(op, "keepdims", true), expr_cast(g, TYPE_I64, place));
}

/* Before opset 13, a row spans every dimension from the axis on. */
static struct axes softmax_axes(struct op *op, int rank)
{
    const int axis = attr_axis(op, op->opset < 13 ? 1 : -1, rank);
    return axes_between(axis, op->opset < 13 ? rank : axis + 1);
}

static struct value *lower_softmax(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest row = nest_across(g, NODE_REDUCE, &x->shape, softmax_axes(op, x->shape.rank));
    const expr element = load_wide(g, x, row.at);
    const expr shifted = expr_sub(g, element, node_accumulate(g, row.node, OP_MAX, element));
    const expr weight = expr_unary(g, OP_EXP, shifted);
    const expr total = nest_sum(g, &row, weight);
    const expr result = op->variant == OP_LOG ? expr_sub(g, shifted, expr_unary(g, OP_LOG, total))
                                              : divide(g, weight, total);
    return nest_store_as(g, &row, x->type, result);
}

static struct value *lower_hardmax(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct axes axes = softmax_axes(op, x->shape.rank);
    const int axis = axes.items[0];
    const struct shape shape = {3,
                                {size_between(g, &x->shape, 0, axis),
                                 size_between(g, &x->shape, axis, axis + axes.count),
                                 size_between(g, &x->shape, axis + axes.count, x->shape.rank)}};
    struct value *flat = reshape_value(op, x, &shape);
    const struct nest row = nest_along(g, NODE_REDUCE, &shape, 1);
    const expr place = locate_extreme(g, &row, 1, OP_MAX, false, load_wide(g, flat, row.at));
    const expr hit = expr_equal(g, place, expr_cast(g, place->type, row.at[1]));
    return reshape_value(op, nest_store_as(g, &row, x->type, hit), &x->shape);
}

const struct op_row reduction_ops[] = {
    {"ArgMax", 1, 1, 1, NUMBERS, lower_arg_extreme, OP_MAX},
    {"ArgMin", 1, 1, 1, NUMBERS, lower_arg_extreme, OP_MIN},
    {"Hardmax", 1, 1, 1, FLOATS, lower_hardmax, 0},
    {"LogSoftmax", 1, 1, 1, FLOATS, lower_softmax, OP_LOG},
    {"ReduceL1", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_L1},
    {"ReduceL1", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_L1},
    {"ReduceL2", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_L2},
    {"ReduceL2", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_L2},
    {"ReduceLogSum", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_LOG_SUM},
    {"ReduceLogSum", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_LOG_SUM},
    {"ReduceLogSumExp", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_LOG_SUM_EXP},
    {"ReduceLogSumExp", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_LOG_SUM_EXP},
    {"ReduceMax", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_MAX},
    {"ReduceMax", 18, 1, 2, ANY_TYPE, lower_reduce, REDUCE_MAX},
    {"ReduceMean", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_MEAN},
    {"ReduceMean", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_MEAN},
    {"ReduceMin", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_MIN},
    {"ReduceMin", 18, 1, 2, ANY_TYPE, lower_reduce, REDUCE_MIN},
    {"ReduceProd", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_PROD},
    {"ReduceProd", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_PROD},
    {"ReduceSum", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_SUM},
    {"ReduceSum", 13, 1, 2, NUMBERS, lower_reduce, REDUCE_SUM},
    {"ReduceSumSquare", 1, 1, 1, NUMBERS, lower_reduce, REDUCE_SUM_SQUARE},
    {"ReduceSumSquare", 18, 1, 2, NUMBERS, lower_reduce, REDUCE_SUM_SQUARE},
    {"Softmax", 1, 1, 1, FLOATS, lower_softmax, 0},
    {0},
};
