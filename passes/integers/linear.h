/* Requantises a weighted sum of integers, such as a product with its bias, or a residual. All the
 * scales on the way from each integer to the result become one factor, so no division is left. */
#ifndef PASSES_INTEGERS_LINEAR_H
#define PASSES_INTEGERS_LINEAR_H

#include "ir/rounding.h"
#include "passes/integers/survey.h"

/* `r->real` is an expanded expression of the node. If it is such a sum with constant weights,
 * perhaps under a Relu or a Clip, this rewrites the rounding and returns true. */
bool fold_linear(struct survey *s, const struct node *node, struct rounding *r);

#endif
