/* Activation functions. Each is a formula over one widened element. */
#include "frontend/ops/common/activations.h"

#include <float.h>
#include <math.h>

static expr celu(struct op *op, expr x)
{
    const float alpha = attr_float(op, "alpha", 1);
    return exponential_below_zero(op->g, x, divide(op->g, x, number_like(op->g, x, alpha)), alpha);
}

static expr clip(struct op *op, expr x)
{
    struct graph *g = op->g;
    if (op->opset < 11)
        return clamp(g, x, number_like(g, x, attr_float(op, "min", -FLT_MAX)),
                     number_like(g, x, attr_float(op, "max", FLT_MAX)));
    const unsigned type = 1U << op_input(op, 0)->type;
    if (op_has_input(op, 1))
        x = expr_max(g, x, widen(g, op_scalar(op, 1, type)));
    if (op_has_input(op, 2))
        x = expr_min(g, x, widen(g, op_scalar(op, 2, type)));
    return x;
}

static expr elu(struct op *op, expr x)
{
    return exponential_below_zero(op->g, x, x, attr_float(op, "alpha", 1));
}

static expr gelu(struct op *op, expr x)
{
    struct graph *g = op->g;
    const expr half = times(g, x, 0.5);
    if (attr_choice(op, "approximate", "none|tanh") == 0)
        return expr_mul(g, half, plus(g, expr_unary(g, OP_ERF, times(g, x, M_SQRT1_2)), 1));
    const expr cubic = expr_add(g, x, times(g, expr_mul(g, expr_mul(g, x, x), x), 0.044715));
    return expr_mul(g, half, plus(g, expr_unary(g, OP_TANH, times(g, cubic, sqrt(M_2_PI))), 1));
}

static expr hard_sigmoid(struct op *op, expr x)
{
    return ramp(op->g, x, attr_float(op, "alpha", 0.2F), attr_float(op, "beta", 0.5F));
}

static expr hard_swish(struct op *op, expr x)
{
    return expr_mul(op->g, x, ramp(op->g, x, 1.0 / 6, 0.5));
}

static expr leaky_relu(struct op *op, expr x)
{
    return leak_below_zero(op->g, x, attr_float(op, "alpha", 0.01F));
}

static expr mish(struct op *op, expr x)
{
    return expr_mul(op->g, x, expr_unary(op->g, OP_TANH, smooth_relu(op->g, x)));
}

static expr relu(struct op *op, expr x)
{
    return expr_max(op->g, x, number_like(op->g, x, 0));
}

static expr selu(struct op *op, expr x)
{
    const expr unit = exponential_below_zero(op->g, x, x, attr_float(op, "alpha", 1.67326319F));
    return times(op->g, unit, attr_float(op, "gamma", 1.05070102F));
}

/* Saturates at the ends of the type. */
static expr whole_number(struct graph *g, enum dtype type, double x)
{
    return expr_cast(g, type, expr_number(g, TYPE_F64, x));
}

/* x + offset, rounded towards zero as a cast from a real number would. */
static expr add_and_truncate(struct graph *g, expr x, double offset)
{
    const expr down =
        expr_add(g, x, expr_cast(g, x->type, whole_number(g, TYPE_I64, floor(offset))));
    if (offset == floor(offset))
        return down;
    const expr ends_negative = expr_less(g, x, whole_number(g, x->type, -floor(offset)));
    return expr_select(g, ends_negative, plus(g, down, 1), down);
}

/* Whether an integer is beyond a real bound, on the side that `upwards` says. */
static expr is_beyond(struct graph *g, expr x, double bound, bool upwards)
{
    const double nearest = upwards ? floor(bound) : ceil(bound);
    const union scalar end = upwards ? dtype_lowest(x->type) : dtype_highest(x->type);
    const double edge = scalar_cast(TYPE_F64, x->type, end).f;
    if (upwards ? nearest < edge : nearest > edge)
        return expr_bool(g, true);
    const expr whole = whole_number(g, x->type, nearest);
    return upwards ? expr_less(g, whole, x) : expr_less(g, x, whole);
}

static expr shrink_integer(struct graph *g, expr x, double limit, double bias)
{
    const expr not_below = expr_select(g, is_beyond(g, x, limit, true),
                                       add_and_truncate(g, x, -bias), number_like(g, x, 0));
    return expr_select(g, is_beyond(g, x, -limit, false), add_and_truncate(g, x, bias), not_below);
}

static expr shrink(struct op *op, expr x)
{
    struct graph *g = op->g;
    const float bias = attr_float(op, "bias", 0);
    const float limit = attr_float(op, "lambd", 0.5F);
    if (!dtype_is_float(x->type))
        return shrink_integer(g, x, limit, bias);
    const expr not_below =
        expr_select(g, exceeds(g, x, limit), plus(g, x, -bias), number_like(g, x, 0));
    return expr_select(g, expr_less(g, x, number_like(g, x, -limit)), plus(g, x, bias), not_below);
}

static expr sigmoid(struct op *op, expr x)
{
    return logistic(op->g, x);
}

static expr softplus(struct op *op, expr x)
{
    return smooth_relu(op->g, x);
}

static expr softsign(struct op *op, expr x)
{
    return soft_sign(op->g, x);
}

static expr swish(struct op *op, expr x)
{
    return expr_mul(op->g, x, logistic(op->g, times(op->g, x, attr_float(op, "alpha", 1))));
}

static expr thresholded_relu(struct op *op, expr x)
{
    return zero_up_to(op->g, x, attr_float(op, "alpha", 1));
}

enum activation {
    CELU,
    CLIP,
    ELU,
    GELU,
    HARD_SIGMOID,
    HARD_SWISH,
    LEAKY_RELU,
    MISH,
    RELU,
    SELU,
    SHRINK,
    SIGMOID,
    SOFTPLUS,
    SOFTSIGN,
    SWISH,
    THRESHOLDED_RELU
};

static expr (*const formulas[])(struct op *op, expr x) = {
    [CELU] = celu,
    [CLIP] = clip,
    [ELU] = elu,
    [GELU] = gelu,
    [HARD_SIGMOID] = hard_sigmoid,
    [HARD_SWISH] = hard_swish,
    [LEAKY_RELU] = leaky_relu,
    [MISH] = mish,
    [RELU] = relu,
    [SELU] = selu,
    [SHRINK] = shrink,
    [SIGMOID] = sigmoid,
    [SOFTPLUS] = softplus,
    [SOFTSIGN] = softsign,
    [SWISH] = swish,
    [THRESHOLDED_RELU] = thresholded_relu,
};

static struct value *lower_activation(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    const expr result = formulas[op->variant](op, load_wide(g, x, map.at));
    return nest_store_as(g, &map, x->type, result);
}

/* The first input, activated, times the second. */
static struct value *lower_gated(struct graph *g, struct op *op)
{
    struct value *gate = op_input(op, 0);
    struct value *linear = op_input_shaped(op, 1, 1U << gate->type, &gate->shape);
    const struct nest map = map_begin(op, &gate->shape);
    const expr opening = formulas[op->variant](op, load_wide(g, gate, map.at));
    const expr result = expr_mul(g, opening, load_wide(g, linear, map.at));
    return nest_store_as(g, &map, gate->type, result);
}

static struct value *lower_prelu(struct graph *g, struct op *op)
{
    struct value *input = op_input(op, 0);
    struct value *slopes = op_input_alike(op, 1);
    const struct nest map = map_begin(op, &input->shape);
    /* Before opset 7, a vector of slopes ran along the channels. */
    const bool per_channel = op->opset < 7 && slopes->shape.rank == 1 && map.shape.rank > 2;
    const struct shape covered = shape_between(&map.shape, 0, per_channel ? 2 : map.shape.rank);
    const expr slope = broadcast_load(op, slopes, &covered, map.at);
    const expr x = expr_load(g, input, map.at);
    return nest_store(g, &map, expr_select(g, is_negative(g, x), expr_mul(g, x, slope), x));
}

const struct op_row activation_ops[] = {
    {"Celu", 12, 1, 1, FLOATS, lower_activation, CELU},
    {"Clip", 6, 1, 1, FLOATS, lower_activation, CLIP},
    {"Clip", 11, 1, 3, NUMBERS, lower_activation, CLIP},
    {"Elu", 6, 1, 1, FLOATS, lower_activation, ELU},
    {"GeGLU", 29, 2, 2, FLOATS, lower_gated, GELU},
    {"Gelu", 20, 1, 1, FLOATS, lower_activation, GELU},
    {"HardSigmoid", 6, 1, 1, FLOATS, lower_activation, HARD_SIGMOID},
    {"HardSwish", 14, 1, 1, FLOATS, lower_activation, HARD_SWISH},
    {"LeakyRelu", 6, 1, 1, FLOATS, lower_activation, LEAKY_RELU},
    {"Mish", 18, 1, 1, FLOATS, lower_activation, MISH},
    {"PRelu", 6, 2, 2, NUMBERS, lower_prelu, 0},
    {"Relu", 6, 1, 1, FLOATS | SIGNED, lower_activation, RELU},
    {"Selu", 6, 1, 1, FLOATS, lower_activation, SELU},
    {"Shrink", 9, 1, 1, NUMBERS, lower_activation, SHRINK},
    {"Sigmoid", 6, 1, 1, FLOATS, lower_activation, SIGMOID},
    {"Softplus", 1, 1, 1, FLOATS, lower_activation, SOFTPLUS},
    {"Softsign", 1, 1, 1, FLOATS, lower_activation, SOFTSIGN},
    {"SwiGLU", 28, 2, 2, FLOATS, lower_gated, SWISH},
    {"Swish", 24, 1, 1, FLOATS, lower_activation, SWISH},
    {"ThresholdedRelu", 10, 1, 1, FLOATS, lower_activation, THRESHOLDED_RELU},
    {0},
};
