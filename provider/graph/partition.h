/* Divides the nodes that have no obstacle into the fewest groups that can each run as one step. No
 * path may leave a group and come back to it. */
#ifndef PROVIDER_GRAPH_PARTITION_H
#define PROVIDER_GRAPH_PARTITION_H

#include "provider/graph/graph.h"

struct group {
    struct node **nodes; /* in the graph's order */
    size_t node_count;
    /* What the nodes use from outside, in the order of first use. */
    struct value **inputs;
    size_t input_count;
    struct value **constants;
    size_t constant_count;
    struct value **outputs; /* what other nodes use, and outputs of the graph */
    size_t output_count;
};

struct groups {
    struct group *items;
    size_t count;
};

/* Only tensors can enter or leave a group, so this gives an obstacle to the nodes that would need
 * anything else to. With `needs_ranks`, the inputs' ranks must be known too. */
struct groups partition(const struct scope *s, struct graph *g, bool needs_ranks);

/* The group of these nodes. Outputs that are no tensors are left out. */
struct group group_of(const struct scope *s, const struct graph *g, struct node **nodes,
                      size_t count);

#endif
