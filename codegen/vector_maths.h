/* CPU drivers compute some builtins one lane at a time. Plain arithmetic stays in vectors. */
#ifndef CODEGEN_VECTOR_MATHS_H
#define CODEGEN_VECTOR_MATHS_H

#include "ir/graph.h"

/* Replaces each f32 erf in the node by a formula with a relative error under 4e-7. */
void spell_out_slow_functions(struct graph *g, struct node *node);

#endif
