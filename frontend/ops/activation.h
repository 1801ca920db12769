/* The activation functions that a recurrent operator names in an attribute. */
#ifndef FRONTEND_OPS_ACTIVATION_H
#define FRONTEND_OPS_ACTIVATION_H

#include "frontend/lowering/op.h"

struct activation {
    int function;
    float parameters[2];
};

/* The function takes the parameters that it has from the front of the two lists, alphas and betas,
 * as long as those last. */
struct activation find_activation(struct op *op, const char *name, struct floats lists[2]);
expr apply_activation(struct graph *g, const struct activation *f, expr x);

#endif
