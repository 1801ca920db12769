/* A float is decisive if its last bit can change a result by a whole step: through plain
 * arithmetic and stores it reaches a rounding to an integer, a remainder or a comparison. Nothing
 * is decisive through a contraction or a function such as exp, which are inexact anyway. */
#ifndef PASSES_DECISIONS_H
#define PASSES_DECISIONS_H

#include "ir/expr_map.h"
#include "ir/graph.h"

struct decisions {
    int value_count;
    bool *values; /* by id */
};

struct decisions find_decisions(struct graph *g);
/* Maps the node's decisive parts to 1. The node is a kernel's. */
struct expr_map decisive_parts(struct graph *g, struct arena *arena, const struct decisions *d,
                               const struct node *node);

#endif
