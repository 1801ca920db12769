/* The formulas of activation functions, over one widened element. */
#ifndef FRONTEND_OPS_COMMON_ACTIVATIONS_H
#define FRONTEND_OPS_COMMON_ACTIVATIONS_H

#include "frontend/lowering/op.h"

expr is_negative(struct graph *g, expr x);
expr logistic(struct graph *g, expr x);
/* A line, clamped from 0 to 1. */
expr ramp(struct graph *g, expr x, double slope, double offset);
/* log(1 + exp(x)), in a form that does not overflow. */
expr smooth_relu(struct graph *g, expr x);
expr soft_sign(struct graph *g, expr x);
expr exponential_below_zero(struct graph *g, expr x, expr exponent, double alpha);
expr leak_below_zero(struct graph *g, expr x, double alpha);
expr zero_up_to(struct graph *g, expr x, double threshold);

/* One that a recurrent operator names in an attribute, with its parameters' defaults. */
struct named_activation {
    const char *name;
    int function;
    int parameter_count;
    float alpha;
    float beta;
};

struct named_activation find_activation(struct op *op, const char *name);
expr apply_activation(struct graph *g, const struct named_activation *f, expr x);

#endif
