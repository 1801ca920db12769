/* Weights and operands as halves. */
#ifndef PASSES_HALVES_H
#define PASSES_HALVES_H

#include "ir/graph.h"

/* An f16 copy of an f32 constant. */
struct value *constant_as_halves(struct graph *g, const struct value *constant);

/* Moves a literal factor of halves from a contraction's operand to its sum, since matrix units read
 * plain halves fastest. */
void scale_after_sum(struct graph *g, struct node *node, expr *operand);

#endif
