/* Finds the floats whose last bit matters. A float is decisive if, through plain arithmetic and
 * stores, it reaches a rounding to an integer, a remainder or a comparison. The search stops at
 * contractions and at functions such as exp, which are inexact anyway. */
#ifndef PASSES_DECISIONS_H
#define PASSES_DECISIONS_H

#include "ir/expr_map.h"
#include "ir/graph.h"

struct decisions {
    int value_count;
    bool *values; /* by id */
};

struct decisions find_decisions(struct graph *g);
/* Returns a table with a 1 for each decisive subexpression. The node may not be a control node. */
struct expr_map decisive_parts(struct graph *g, struct arena *arena, const struct decisions *d,
                               const struct node *node);

#endif
