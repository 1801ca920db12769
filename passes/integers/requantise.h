/* Rewrites a map that quantises to bytes, so that it computes them as cheaply as it can from the
 * integers behind its input. */
#ifndef PASSES_INTEGERS_REQUANTISE_H
#define PASSES_INTEGERS_REQUANTISE_H

#include "passes/integers/survey.h"

/* Does nothing to other nodes. It may append nodes, which come before this one. Unless the result
 * `is_pinned`, it is stored in the sign that makes its zero point 0, if there is one. */
void requantise(struct survey *s, struct node *node, bool is_pinned);

#endif
