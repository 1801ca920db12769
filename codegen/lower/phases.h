/* A strided, transposed convolution meets only every s-th tap at each output: its operand is
 * guarded by (output - tap + c) mod s == 0. Walking the outputs phase by phase visits just those.
 */
#ifndef CODEGEN_LOWER_PHASES_H
#define CODEGEN_LOWER_PHASES_H

#include "ir/graph.h"

/* Rewrites each such guard of a contraction away, where s divides the outputs. */
void split_phases(struct graph *g, struct node *node);

#endif
