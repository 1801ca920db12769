/* Copies a node into a graph of its own, where it can be named and run apart from its model. */
#ifndef CODEGEN_TUNING_ISOLATE_H
#define CODEGEN_TUNING_ISOLATE_H

#include "ir/graph.h"

struct isolated {
    struct graph *g;           /* has the node's symbols, none of them late, and no nodes */
    struct node *node;         /* has no origins */
    struct value_list sources; /* what it loads: constants, and tensors that nothing computes */
};

/* For a map, a reduction or a contraction. It leaves `from` as it was, and shares its constants. */
struct isolated isolate_node(struct graph *from, const struct node *node, struct arena *arena);
/* The same for nodes that differ only in names and in the elements of their constants. */
uint64_t isolated_key(const struct isolated *alone);

#endif
