/* What choose_precision() needs in order to use halves. */
#ifndef PASSES_HALVES_H
#define PASSES_HALVES_H

#include "passes/passes.h"

/* An f16 copy of an f32 constant. */
struct value *constant_as_halves(struct graph *g, const struct value *constant);

/* If a contraction's operand is halves times a constant, multiplies the sum by that constant
 * instead, since matrix units are fastest on plain halves. */
void scale_after_sum(struct graph *g, struct node *node, expr *operand);

/* In overflow.c. */
/* Whether a glob of `kept_in_fp32` matches one of the node's origins. */
bool is_kept_in_fp32(const struct pass_options *options, const struct node *node);
/* A fault that names the node, and whose option keeps it in f32. Returns 1 + its number. */
int add_overflow_fault(struct graph *g, const struct node *node);

#endif
