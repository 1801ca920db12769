/* --keep-fp32, and the faults that call for it. */
#ifndef PASSES_OVERFLOW_H
#define PASSES_OVERFLOW_H

#include "ir/graph.h"

/* Whether a glob of `g->kept_in_fp32` matches one of the node's origins. */
bool is_kept_in_fp32(const struct graph *g, const struct node *node);

/* A fault that names the node, and whose option keeps it in f32. Returns 1 + its number. */
int add_overflow_fault(struct graph *g, const struct node *node);

#endif
