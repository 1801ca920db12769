/* Helpers for the passes that convert between f32 and f16. */
#ifndef PASSES_HALVES_H
#define PASSES_HALVES_H

#include "ir/graph.h"

/* An f16 copy of an f32 constant. */
struct value *constant_as_halves(struct graph *g, const struct value *constant);

/* If a contraction's operand is halves times a constant, multiplies the sum by that constant
 * instead, since matrix units are fastest on plain halves. */
void scale_after_sum(struct graph *g, struct node *node, expr *operand);

#endif
