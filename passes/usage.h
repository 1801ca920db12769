/* Helpers that many passes share: who reads each value, and how large fusion may make a node. */
#ifndef PASSES_USAGE_H
#define PASSES_USAGE_H

#include "ir/region.h"

struct usage {
    int readers;         /* distinct nodes, and one more for each output that it is */
    struct node *reader; /* the node that was counted last */
};

/* By value id, for the values that exist now. */
struct usage *count_readers(struct graph *g);
/* Adds a node's reads to the counts (`change` 1) or takes them off (-1). */
void count_node(struct graph *g, struct usage *usage, struct node *node, int change);

/* By value id: the region of each kernel's result, and NULL for other values. */
const struct region **find_regions(struct graph *g);

/* By value id: whether its layout is fixed, because it is handed over whole as an output is. */
bool *find_pinned(struct graph *g);

/* Whether the node is of a size that drivers build quickly, with arguments that they all accept. */
bool fits_one_kernel(struct graph *g, const struct node *node);

/* Removes the node's inner axes. Expressions that use them get 0 instead. */
void drop_inner_axes(struct graph *g, struct node *node);

/* Removes the kernels' nodes that have no stores left. */
void drop_empty_nodes(struct graph *g);
/* Of a value whose shape is static. */
double static_bytes(struct graph *g, const struct value *value);

#endif
