/* Activation functions. Each is a formula over one widened element. */
#include "frontend/ops/activation.h"

#include <float.h>
#include <math.h>
#include <strings.h>

enum function {
    AFFINE,
    CELU,
    ELU,
    HARD_SIGMOID,
    HARD_SWISH,
    LEAKY_RELU,
    MISH,
    PARAMETRIC_SOFTPLUS,
    RELU,
    SCALE,
    SCALED_TANH,
    SELU,
    SIGMOID,
    SOFTPLUS,
    SOFTSIGN,
    SWISH,
    TANH,
    THRESHOLDED_RELU,
    /* These take other parameters than a pair of floats, and read their own. */
    CLIP,
    GELU,
    SHRINK
};

static const struct {
    const char *name; /* NULL if no recurrent operator may use it */
    const char *attributes[2];
    float defaults[2];
} functions[CLIP] = {
    [AFFINE] = {"Affine", {"alpha", "beta"}, {1, 0}},
    [CELU] = {NULL, {"alpha"}, {1}},
    [ELU] = {"Elu", {"alpha"}, {1}},
    [HARD_SIGMOID] = {"HardSigmoid", {"alpha", "beta"}, {0.2F, 0.5F}},
    [LEAKY_RELU] = {"LeakyRelu", {"alpha"}, {0.01F}},
    [PARAMETRIC_SOFTPLUS] = {NULL, {"alpha", "beta"}, {1, 1}},
    [RELU] = {.name = "Relu"},
    [SCALE] = {NULL, {"scale"}, {1}},
    [SCALED_TANH] = {"ScaledTanh", {"alpha", "beta"}, {1, 1}},
    [SELU] = {NULL, {"alpha", "gamma"}, {1.67326319F, 1.05070102F}},
    [SIGMOID] = {.name = "Sigmoid"},
    [SOFTPLUS] = {.name = "Softplus"},
    [SOFTSIGN] = {.name = "Softsign"},
    [SWISH] = {NULL, {"alpha"}, {1}},
    [TANH] = {.name = "Tanh"},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", {"alpha"}, {1}},
};

struct activation find_activation(struct op *op, const char *name, struct floats lists[2])
{
    struct activation f = {0};
    while (!functions[f.function].name || strcasecmp(functions[f.function].name, name) != 0)
        if (++f.function == COUNT_OF(functions))
            op_refuse(op, "activation '%s' is not one that ONNX defines", name);
    for (int i = 0; i < 2 && functions[f.function].attributes[i]; i++) {
        const bool is_given = lists[i].count > 0;
        f.parameters[i] = is_given ? *lists[i].items++ : functions[f.function].defaults[i];
        lists[i].count -= is_given;
    }
    return f;
}

static expr if_negative(struct graph *g, expr x, expr instead)
{
    return expr_select(g, expr_less(g, x, number_like(g, x, 0)), instead, x);
}

static expr exponential_below_zero(struct graph *g, expr x, expr exponent, double alpha)
{
    return if_negative(g, x, times(g, expr_unary(g, OP_EXPM1, exponent), alpha));
}

static expr logistic(struct graph *g, expr x)
{
    const expr decay = expr_unary(g, OP_EXP, expr_unary(g, OP_NEG, x));
    return divide(g, number_like(g, x, 1), plus(g, decay, 1));
}

/* A line, clamped from 0 to 1. */
static expr ramp(struct graph *g, expr x, double slope, double offset)
{
    return clamp(g, plus(g, times(g, x, slope), offset), number_like(g, x, 0),
                 number_like(g, x, 1));
}

/* log(1 + exp(x)), in a form that does not overflow. */
static expr softplus(struct graph *g, expr x)
{
    const expr decay = expr_unary(g, OP_EXP, expr_unary(g, OP_NEG, expr_unary(g, OP_ABS, x)));
    return expr_add(g, expr_max(g, x, number_like(g, x, 0)), expr_unary(g, OP_LOG1P, decay));
}

expr apply_activation(struct graph *g, const struct activation *f, expr x)
{
    const float a = f->parameters[0];
    const float b = f->parameters[1];
    switch (f->function) {
    case AFFINE:
        return plus(g, times(g, x, a), b);
    case CELU:
        return exponential_below_zero(g, x, divide(g, x, number_like(g, x, a)), a);
    case ELU:
        return exponential_below_zero(g, x, x, a);
    case HARD_SIGMOID:
        return ramp(g, x, a, b);
    case HARD_SWISH:
        return expr_mul(g, x, ramp(g, x, 1.0 / 6, 0.5));
    case LEAKY_RELU:
        return if_negative(g, x, times(g, x, a));
    case MISH:
        return expr_mul(g, x, expr_unary(g, OP_TANH, softplus(g, x)));
    case PARAMETRIC_SOFTPLUS:
        return times(g, softplus(g, times(g, x, b)), a);
    case RELU:
        return expr_max(g, x, number_like(g, x, 0));
    case SCALE:
        return times(g, x, a);
    case SCALED_TANH:
        return times(g, expr_unary(g, OP_TANH, times(g, x, b)), a);
    case SELU:
        return times(g, exponential_below_zero(g, x, x, a), b);
    case SIGMOID:
        return logistic(g, x);
    case SOFTPLUS:
        return softplus(g, x);
    case SOFTSIGN:
        return divide(g, x, plus(g, expr_unary(g, OP_ABS, x), 1));
    case SWISH:
        return expr_mul(g, x, logistic(g, times(g, x, a)));
    case TANH:
        return expr_unary(g, OP_TANH, x);
    default: /* THRESHOLDED_RELU */
        return zero_unless(g, exceeds(g, x, a), x);
    }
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

static expr gelu(struct op *op, expr x)
{
    struct graph *g = op->g;
    const expr half = times(g, x, 0.5);
    if (attr_choice(op, "approximate", "none|tanh") == 0)
        return expr_mul(g, half, plus(g, expr_unary(g, OP_ERF, times(g, x, M_SQRT1_2)), 1));
    const expr cubic = expr_add(g, x, times(g, expr_mul(g, expr_mul(g, x, x), x), 0.044715));
    return expr_mul(g, half, plus(g, expr_unary(g, OP_TANH, times(g, cubic, sqrt(M_2_PI))), 1));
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
    const expr not_below =
        zero_unless(g, is_beyond(g, x, limit, true), add_and_truncate(g, x, -bias));
    return expr_select(g, is_beyond(g, x, -limit, false), add_and_truncate(g, x, bias), not_below);
}

static expr shrink(struct op *op, expr x)
{
    struct graph *g = op->g;
    const float bias = attr_float(op, "bias", 0);
    const float limit = attr_float(op, "lambd", 0.5F);
    if (!dtype_is_float(x->type))
        return shrink_integer(g, x, limit, bias);
    const expr not_below = zero_unless(g, exceeds(g, x, limit), plus(g, x, -bias));
    return expr_select(g, expr_less(g, x, number_like(g, x, -limit)), plus(g, x, bias), not_below);
}

/* The function that the node's row names. */
static expr activate(struct op *op, expr x)
{
    struct activation f = {.function = op->variant};
    if (f.function >= CLIP)
        return f.function == CLIP ? clip(op, x) : f.function == GELU ? gelu(op, x) : shrink(op, x);
    for (int i = 0; i < 2 && functions[f.function].attributes[i]; i++)
        f.parameters[i] =
            attr_float(op, functions[f.function].attributes[i], functions[f.function].defaults[i]);
    return apply_activation(op->g, &f, x);
}

static struct value *lower_activation(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    return nest_store_as(g, &map, x->type, activate(op, load_wide(g, x, map.at)));
}

/* The first input, activated, times the second. */
static struct value *lower_gated(struct graph *g, struct op *op)
{
    struct value *gate = op_input(op, 0);
    struct value *linear = op_input_shaped(op, 1, 1U << gate->type, &gate->shape);
    const struct nest map = map_begin(op, &gate->shape);
    const expr opening = activate(op, load_wide(g, gate, map.at));
    return nest_store_as(g, &map, gate->type, expr_mul(g, opening, load_wide(g, linear, map.at)));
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
    return nest_store(g, &map, if_negative(g, x, expr_mul(g, x, slope)));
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
    /* These left ONNX after opset 9, like those in withdrawn.c. */
    {"Affine", 1, 1, 1, FLOATS, lower_activation, AFFINE},
    {"ParametricSoftplus", 1, 1, 1, FLOATS, lower_activation, PARAMETRIC_SOFTPLUS},
    {"Scale", 1, 1, 1, FLOATS, lower_activation, SCALE},
    {"ScaledTanh", 1, 1, 1, FLOATS, lower_activation, SCALED_TANH},
    {0},
};
