/* Normalisations. All but batch normalisation at inference are one reduce node. */
#include "frontend/ops/common/pieces.h"

#include <string.h>

struct moments {
    expr mean;
    expr variance;
    expr centred; /* the element less the mean */
};

static expr row_mean(struct graph *g, const struct nest *row, expr x)
{
    return divide(g, nest_sum(g, row, x), row->count);
}

/* What `x` is at the start of the row; 0 if the row is empty. */
static expr row_first(struct graph *g, const struct nest *row, expr x)
{
    expr start[MAX_AXES] = {0};
    for (int n = 0; n < row->node->axis_count; n++)
        if (row->node->inner & var_bit(n))
            start[n] = expr_index(g, 0);
    const expr first = expr_substitute(g, x, start, row->node->axis_count);
    return expr_select(g, at_least(g, row->count, 1), first, number_like(g, x, 0));
}

/* In two passes: the mean of the squares less the square of the mean would cancel badly. Both work
 * on offsets from the first element, since a float cannot hold a large mean to the precision that
 * a small spread needs. */
static struct moments row_moments(struct graph *g, const struct nest *row, expr x)
{
    const expr first = row_first(g, row, x);
    const expr offset = expr_sub(g, x, first);
    const expr mean_offset = row_mean(g, row, offset);
    const expr centred = expr_sub(g, offset, mean_offset);
    const expr variance = row_mean(g, row, expr_mul(g, centred, centred));
    return (struct moments){expr_add(g, first, mean_offset), variance, centred};
}

static expr inverse_deviation(struct op *op, expr variance)
{
    struct graph *g = op->g;
    const expr deviation =
        expr_unary(g, OP_SQRT, plus(g, variance, attr_float(op, "epsilon", 1e-5F)));
    return divide(g, number_like(g, variance, 1), deviation);
}

/* stash_type asks for a least precision, or with 0 for none. Ours is never below f32. */
static enum dtype read_stash_type(struct op *op)
{
    return attr_int(op, "stash_type", 0) ? attr_float_type(op, "stash_type", TYPE_F32) : TYPE_F32;
}

static expr load_stashed(struct op *op, struct value *x, const expr *at)
{
    const enum dtype stash = read_stash_type(op);
    const expr element = load_wide(op->g, x, at);
    return stash == TYPE_F64 ? expr_cast(op->g, stash, element) : element;
}

/* An element of input `i`, which must have exactly the given shape. */
static expr load_parameter(struct op *op, int i, const struct shape *shape, const expr *at,
                           enum dtype type)
{
    struct value *parameter = op_input_of(op, i, FLOATS);
    op_expect_rank(op, i, shape->rank, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        op_require_equal(op, parameter->shape.dims[d], shape->dims[d],
                         "the numbers of parameters and channels");
    return expr_cast(op->g, type, expr_load(op->g, parameter, at));
}

/* Standardises, then applies entry `channel` of the `count` scales and biases in inputs 1 and 2. */
static expr scale_and_shift(struct op *op, const struct moments *moments, expr count, expr channel)
{
    struct graph *g = op->g;
    const struct shape shape = {1, {count}};
    expr y = expr_mul(g, moments->centred, inverse_deviation(op, moments->variance));
    y = expr_mul(g, y, load_parameter(op, 1, &shape, &channel, y->type));
    y = expr_add(g, y, load_parameter(op, 2, &shape, &channel, y->type));
    return expr_cast(g, op_input(op, 0)->type, y);
}

static void update_running(struct op *op, const struct nest *row, int output, expr current)
{
    struct graph *g = op->g;
    const double momentum = attr_float(op, "momentum", 0.9F);
    const int input = 2 + output;
    const struct shape channels = shape_between(&row->shape, 1, 2);
    const expr old = load_parameter(op, input, &channels, &row->at[1], current->type);
    const expr blend = expr_add(g, times(g, old, momentum), times(g, current, 1 - momentum));
    if (op_wants_output(op, output))
        op_set_output(
            op, output,
            reduction_store(g, row, false, expr_cast(g, op_input(op, input)->type, blend)));
}

static struct value *normalise_by_batch(struct graph *g, struct op *op, struct value *x)
{
    struct axes axes = axes_between(2, x->shape.rank);
    axes_add(&axes, 0);
    const struct nest row = nest_across(g, NODE_REDUCE, &x->shape, axes);
    const struct moments moments = row_moments(g, &row, load_wide(g, x, row.at));
    struct value *y =
        nest_store(g, &row, scale_and_shift(op, &moments, x->shape.dims[1], row.at[1]));
    update_running(op, &row, 1, moments.mean);
    update_running(op, &row, 2, moments.variance);
    return y;
}

/* The scale and shift are nodes of their own, so that they fold into constants. */
static struct value *normalise_by_statistics(struct graph *g, struct op *op, struct value *x)
{
    /* Old opsets train only when they have more outputs, and those are refused. */
    attr_ignore(op, "is_test");
    attr_ignore(op, "momentum");
    const enum dtype type = dtype_for_arithmetic(x->type);
    const struct shape shape =
        shape_between(&x->shape, 1, attr_flag(op, "spatial", true) ? 2 : x->shape.rank);

    struct nest map = map_begin(op, &shape);
    const expr inverse = inverse_deviation(op, load_parameter(op, 4, &shape, map.at, type));
    struct value *scale =
        nest_store(g, &map, expr_mul(g, load_parameter(op, 1, &shape, map.at, type), inverse));

    map = map_begin(op, &shape);
    const expr mean = load_parameter(op, 3, &shape, map.at, type);
    const expr offset = expr_mul(g, mean, expr_load(g, scale, map.at));
    struct value *shift =
        nest_store(g, &map, expr_sub(g, load_parameter(op, 2, &shape, map.at, type), offset));

    map = map_begin(op, &x->shape);
    const expr element = load_wide(g, x, map.at);
    const expr scaled = expr_mul(g, element, expr_load(g, scale, map.at + 1));
    const expr y = expr_add(g, scaled, expr_load(g, shift, map.at + 1));
    return nest_store_as(g, &map, x->type, y);
}

static struct value *lower_batch_norm(struct graph *g, struct op *op)
{
    struct value *input = op_expect_rank(op, 0, 1, MAX_RANK);
    /* A vector is a batch of one channel. */
    const bool is_vector = input->shape.rank == 1;
    struct value *x = is_vector ? add_dimension(op, input, 1) : input;
    struct value *y = attr_flag(op, "training_mode", false) ? normalise_by_batch(g, op, x)
                                                            : normalise_by_statistics(g, op, x);
    return is_vector ? reshape_value(op, y, &input->shape) : y;
}

static struct value *lower_instance_norm(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const struct nest row = nest_across(g, NODE_REDUCE, &x->shape, axes_between(2, x->shape.rank));
    const struct moments moments = row_moments(g, &row, load_wide(g, x, row.at));
    return nest_store(g, &row, scale_and_shift(op, &moments, x->shape.dims[1], row.at[1]));
}

static struct value *lower_group_norm(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const expr channels = x->shape.dims[1];
    const expr groups = attr_count(op, "num_groups");
    const expr members = op_divide_exactly(op, channels, groups, "the channels");
    const struct shape grouped =
        shape_spliced(op, &x->shape, 1, 2, &(struct shape){2, {groups, members}});
    const struct nest row = nest_across(g, NODE_REDUCE, &grouped, axes_between(2, grouped.rank));
    struct position at = {{row.at[0], expr_add(g, expr_mul(g, row.at[1], members), row.at[2])}};
    for (int d = 2; d < x->shape.rank; d++)
        at.at[d] = row.at[d + 1];
    const struct moments moments = row_moments(g, &row, load_stashed(op, x, at.at));
    /* Before opset 21, each group had one scale and one bias. */
    const expr y = op->opset < 21 ? scale_and_shift(op, &moments, groups, row.at[1])
                                  : scale_and_shift(op, &moments, channels, at.at[1]);
    return node_store(g, row.node, &x->shape, at.at, y);
}

static struct nest trailing_row(struct op *op, const struct value *x)
{
    const int axis = attr_axis(op, -1, x->shape.rank);
    return nest_across(op->g, NODE_REDUCE, &x->shape, axes_between(axis, x->shape.rank));
}

static expr load_stretched(struct op *op, int i, const struct nest *row, enum dtype type)
{
    return expr_cast(op->g, type,
                     broadcast_load(op, op_input_of(op, i, FLOATS), &row->shape, row->at));
}

/* LayerNormalization's schema allows attributes that it does not define, and they mean nothing. */
static void ignore_unknown_attributes(struct op *op)
{
    if (strcmp(text_or_empty(op->proto->op_type), "LayerNormalization") != 0 ||
        op->opset > NEWEST_OPSET)
        return;
    for (size_t i = 0; i < op->proto->n_attribute; i++) {
        if (!op->attribute_read[i])
            op_warn(op, "it has no attribute '%s', so that is ignored",
                    text_or_empty(op->proto->attribute[i]->name));
        op->attribute_read[i] = true;
    }
}

static struct value *lower_layer_norm(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest row = trailing_row(op, x);
    const struct moments moments = row_moments(g, &row, load_stashed(op, x, row.at));
    const expr inverse = inverse_deviation(op, moments.variance);
    expr y = expr_mul(g, moments.centred, inverse);
    y = expr_mul(g, y, load_stretched(op, 1, &row, y->type));
    if (op_has_input(op, 2))
        y = expr_add(g, y, load_stretched(op, 2, &row, y->type));
    /* ONNX Runtime's form, before opset 17, lets the scale's type differ and gives that. */
    struct value *result = nest_store_as(g, &row, op_input(op, 1)->type, y);
    const enum dtype stash = read_stash_type(op);
    if (op_wants_output(op, 1))
        op_set_output(op, 1, reduction_store(g, &row, true, expr_cast(g, stash, moments.mean)));
    if (op_wants_output(op, 2))
        op_set_output(op, 2, reduction_store(g, &row, true, expr_cast(g, stash, inverse)));
    ignore_unknown_attributes(op);
    return result;
}

static struct value *lower_rms_norm(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest row = trailing_row(op, x);
    expr y = load_stashed(op, x, row.at);
    y = expr_mul(g, y, inverse_deviation(op, row_mean(g, &row, expr_mul(g, y, y))));
    y = expr_mul(g, y, load_stretched(op, 1, &row, y->type));
    return nest_store_as(g, &row, op_input(op, 1)->type, y);
}

/* By default, all the axes of a picture but its channels. */
static struct axes read_standardised_axes(struct op *op, int rank)
{
    const struct ints list = attr_ints(op, "axes");
    if (attr_present(op, "axes"))
        return list.count > 0 ? op_axes(op, list, rank) : axes_between(0, rank);
    struct axes axes = {0};
    for (int axis = 0; axis < rank && axis < 4; axis++)
        if (axis != 1)
            axes_add(&axes, axis);
    return axes;
}

static struct value *lower_mean_variance_norm(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest row =
        nest_across(g, NODE_REDUCE, &x->shape, read_standardised_axes(op, x->shape.rank));
    const struct moments moments = row_moments(g, &row, load_wide(g, x, row.at));
    const expr deviation =
        plus(g, expr_unary(g, OP_SQRT, moments.variance), attr_float(op, "epsilon", 1e-9F));
    return nest_store_as(g, &row, x->type, divide(g, moments.centred, deviation));
}

static struct value *lower_lp_norm(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, -1, x->shape.rank);
    const int64_t p = attr_int(op, "p", 2);
    if (p != 1 && p != 2)
        op_refuse(op, "attribute 'p' must be 1 or 2");
    const struct nest row = nest_along(g, NODE_REDUCE, &x->shape, axis);
    const expr element = load_wide(g, x, row.at);
    const expr term = p == 1 ? expr_unary(g, OP_ABS, element) : expr_mul(g, element, element);
    const expr sum = nest_sum(g, &row, term);
    const expr norm = p == 1 ? sum : expr_unary(g, OP_SQRT, sum);
    const expr y = expr_select(g, equals(g, norm, 0), norm, divide(g, element, norm));
    return nest_store_as(g, &row, x->type, y);
}

static struct value *lower_lrn(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const int64_t size = attr_size(op, "size", 1, 0);
    const struct nest nest = nest_begin(op, NODE_REDUCE, &x->shape);
    const expr tap = node_add_inner(g, nest.node, expr_index(g, size));
    const expr near = expr_offset(g, expr_add(g, nest.at[1], tap), -((size - 1) / 2));
    const expr neighbour = widen(g, load_along(g, x, &nest, 1, near));
    const expr square = expr_mul(g, neighbour, neighbour);
    const expr sum =
        nest_sum(g, &nest, zero_unless(g, expr_within(g, near, x->shape.dims[1]), square));
    const expr energy = plus(g, times(g, sum, attr_float(op, "alpha", 1e-4F) / (double)size),
                             attr_float(op, "bias", 1));
    const expr damping =
        expr_binary(g, OP_POW, energy, number_like(g, sum, attr_float(op, "beta", 0.75F)));
    return nest_store_as(g, &nest, x->type, divide(g, load_wide(g, x, nest.at), damping));
}

const struct op_row normalisation_ops[] = {
    {"BatchNormalization", 6, 5, 5, FLOATS, lower_batch_norm, 0},
    {"GroupNormalization", 18, 3, 3, FLOATS, lower_group_norm, 0},
    {"InstanceNormalization", 6, 3, 3, FLOATS, lower_instance_norm, 0},
    {"LRN", 1, 1, 1, FLOATS, lower_lrn, 0},
    {"LayerNormalization", 17, 2, 3, FLOATS, lower_layer_norm, 0},
    {"LpNormalization", 1, 1, 1, FLOATS, lower_lp_norm, 0},
    {"MeanVarianceNormalization", 9, 1, 1, FLOATS, lower_mean_variance_norm, 0},
    {"RMSNormalization", 23, 2, 2, FLOATS, lower_rms_norm, 0},
    {0},
};
