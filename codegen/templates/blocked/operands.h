/* Copies of a contraction's operands that keep the blocked template's innermost loop simple. */
#ifndef CODEGEN_TEMPLATES_BLOCKED_OPERANDS_H
#define CODEGEN_TEMPLATES_BLOCKED_OPERANDS_H

#include "codegen/lower/contraction.h"

/* Whether b is computed from weights that are narrower than it, each of which can be packed in
 * panels without growing. */
bool has_quantised_weights(struct graph *g, const struct contraction *c);
/* Has new maps pack those weights as they are, and computes b from the panels. */
void pack_quantised_weights(struct graph *g, struct contraction *c, int64_t panel);

/* Has a new map store a convolution's input with its padding, and reads it there with no guard.
 * False if the node has no window, or the copy would be much larger than the input. */
bool store_padded_input(struct graph *g, struct node *node, int width);

#endif
