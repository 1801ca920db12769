/* Weights and operands as halves. */
#ifndef PASSES_HALVES_H
#define PASSES_HALVES_H

#include "ir/graph.h"

/* An f16 copy of an f32 constant. */
struct value *constant_as_halves(struct graph *g, const struct value *constant);

/* Whether it is an f16 cast to f32, or zero where a guard fails. */
bool is_widened_half(expr operand);
/* Brings a contraction's operands to that form where it can. If they are halves anyway, rounding
 * them changes nothing, and the node gets PRECISION_FP16 whatever the user asked for. */
void expose_half_operands(struct graph *g, struct node *node);

#endif
