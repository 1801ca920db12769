#include "frontend/ops/common/activations.h"

#include <strings.h>

expr is_negative(struct graph *g, expr x)
{
    return expr_less(g, x, number_like(g, x, 0));
}

expr logistic(struct graph *g, expr x)
{
    const expr decay = expr_unary(g, OP_EXP, expr_unary(g, OP_NEG, x));
    return divide(g, number_like(g, x, 1), plus(g, decay, 1));
}

expr ramp(struct graph *g, expr x, double slope, double offset)
{
    return clamp(g, plus(g, times(g, x, slope), offset), number_like(g, x, 0),
                 number_like(g, x, 1));
}

expr smooth_relu(struct graph *g, expr x)
{
    const expr decay = expr_unary(g, OP_EXP, expr_unary(g, OP_NEG, expr_unary(g, OP_ABS, x)));
    return expr_add(g, expr_max(g, x, number_like(g, x, 0)), expr_unary(g, OP_LOG1P, decay));
}

expr exponential_below_zero(struct graph *g, expr x, expr exponent, double alpha)
{
    return expr_select(g, is_negative(g, x), times(g, expr_unary(g, OP_EXPM1, exponent), alpha), x);
}

expr soft_sign(struct graph *g, expr x)
{
    return divide(g, x, plus(g, expr_unary(g, OP_ABS, x), 1));
}

expr leak_below_zero(struct graph *g, expr x, double alpha)
{
    return expr_select(g, is_negative(g, x), times(g, x, alpha), x);
}

expr zero_up_to(struct graph *g, expr x, double threshold)
{
    return zero_unless(g, exceeds(g, x, threshold), x);
}

enum function {
    AFFINE,
    ELU,
    HARD_SIGMOID,
    LEAKY_RELU,
    RELU,
    SCALED_TANH,
    SIGMOID,
    SOFTPLUS,
    SOFTSIGN,
    TANH,
    THRESHOLDED_RELU
};

struct named_activation find_activation(struct op *op, const char *name)
{
    static const struct named_activation known[] = {
        {"Affine", AFFINE, 2, 1, 0},
        {"Elu", ELU, 1, 1, 0},
        {"HardSigmoid", HARD_SIGMOID, 2, 0.2F, 0.5F},
        {"LeakyRelu", LEAKY_RELU, 1, 0.01F, 0},
        {"Relu", RELU, 0, 0, 0},
        {"ScaledTanh", SCALED_TANH, 2, 1, 1},
        {"Sigmoid", SIGMOID, 0, 0, 0},
        {"Softplus", SOFTPLUS, 0, 0, 0},
        {"Softsign", SOFTSIGN, 0, 0, 0},
        {"Tanh", TANH, 0, 0, 0},
        {"ThresholdedRelu", THRESHOLDED_RELU, 1, 1, 0},
    };
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(known[i].name, name) == 0)
            return known[i];
    op_refuse(op, "activation '%s' is not one that ONNX defines", name);
}

expr apply_activation(struct graph *g, const struct named_activation *f, expr x)
{
    switch (f->function) {
    case AFFINE:
        return plus(g, times(g, x, f->alpha), f->beta);
    case ELU:
        return exponential_below_zero(g, x, x, f->alpha);
    case HARD_SIGMOID:
        return ramp(g, x, f->alpha, f->beta);
    case LEAKY_RELU:
        return leak_below_zero(g, x, f->alpha);
    case RELU:
        return expr_max(g, x, number_like(g, x, 0));
    case SCALED_TANH:
        return times(g, expr_unary(g, OP_TANH, times(g, x, f->beta)), f->alpha);
    case SIGMOID:
        return logistic(g, x);
    case SOFTPLUS:
        return smooth_relu(g, x);
    case SOFTSIGN:
        return soft_sign(g, x);
    case TANH:
        return expr_unary(g, OP_TANH, x);
    default:
        return zero_up_to(g, x, f->alpha);
    }
}
