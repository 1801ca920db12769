/* CPU drivers compute some builtins slowly, or one lane at a time. Plain arithmetic stays in
 * vectors. Each formula passes a NaN on, and has a relative error under 4e-7. */
#ifndef CODEGEN_LOWER_VECTOR_MATHS_H
#define CODEGEN_LOWER_VECTOR_MATHS_H

#include "ir/graph.h"

/* exp(x), for f32. */
expr vector_exp(struct graph *g, expr x);
/* `e` with each f32 exp, expm1, tanh and erf replaced by its formula. */
expr without_slow_functions(struct graph *g, expr e);
/* The same for all of a node. */
void spell_out_slow_functions(struct graph *g, struct node *node);
/* Uses cheaper forms of erf and of division by a constant in a product's epilogue, where rounding
 * to a half loses more than they do. Beside a matrix unit, a GELU can cost more than the product.
 */
void roughen_half_results(struct graph *g, struct node *node);
/* Has a softmax divide once for each row, rather than for each element. */
void multiply_by_reciprocals(struct graph *g, struct node *node);

#endif
