/* Who reads each value, and how much a node may grow by fusion. */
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

/* By value id: whether it is handed over whole, as an output is, and so must lie as it does. */
bool *find_pinned(struct graph *g);

/* Whether the node is of a size that drivers build quickly, with arguments that they all accept. */
bool fits_one_kernel(struct graph *g, const struct node *node);

/* What still uses them gets 0. */
void drop_inner_axes(struct graph *g, struct node *node);

/* Removes the kernels' nodes that have no stores left. */
void drop_empty_nodes(struct graph *g);
/* Of a value whose shape is static. */
double static_bytes(struct graph *g, const struct value *value);

#endif
