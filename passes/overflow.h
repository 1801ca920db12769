/* The option `keep_fp32`, and the run-time faults that tell the user to give it. */
#ifndef PASSES_OVERFLOW_H
#define PASSES_OVERFLOW_H

#include "passes/options.h"

/* Whether a glob of `kept_in_fp32` matches one of the node's origins. */
bool is_kept_in_fp32(const struct pass_options *options, const struct node *node);

/* A fault that names the node, and whose option keeps it in f32. Returns 1 + its number. */
int add_overflow_fault(struct graph *g, const struct node *node);

#endif
