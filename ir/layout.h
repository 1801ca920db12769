/* Moves one dimension of a tensor behind the others, so that its elements lie side by side. */
#ifndef IR_LAYOUT_H
#define IR_LAYOUT_H

#include "ir/graph.h"

/* Moves one dimension of a shape or a position. */
void move_to_end(expr *items, int count, int from);
/* The element that was at `index` before dimension `dim` of the value was moved. */
expr load_with_dim_last(struct graph *g, struct value *moved, const expr *index, int dim);
/* The dimension that the axis indexes, unless its neighbours are adjacent already; or -1. */
int scattered_dimension(struct graph *g, const struct value *value, const expr *index, expr axis);
/* Gives the node's first store a target of its own, and appends a map that copies that to the
 * original one. */
void store_with_dim_last(struct graph *g, struct node *node, int dim);

#endif
