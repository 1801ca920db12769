/* Packing gives a contraction's operand a layout that keeps the innermost loop simple. Each
 * function here appends a map to the graph that makes the copy, and has the contraction read that.
 * The planner runs such a map once, at load, if it reads only weights. */
#ifndef CODEGEN_LOWER_PACKING_H
#define CODEGEN_LOWER_PACKING_H

#include "codegen/lower/contraction.h"

/* Whether b is computed from weights that are narrower than it, each of which can be packed in
 * panels without growing. */
bool has_quantised_weights(struct graph *g, const struct contraction *c);
/* Has new maps pack those weights as they are, and computes b from the panels. */
void pack_quantised_weights(struct graph *g, struct contraction *c, int64_t panel);

/* Has a new map store a convolution's input with its padding, and reads it there with no guard.
 * False if the node has no window, or the copy would be much larger than the input. */
bool store_padded_input(struct graph *g, struct node *node, int width);

/* Lays a depthwise filter out with that axis last which vectors lie along. */
void pack_filter(struct graph *g, struct node *node);

#endif
