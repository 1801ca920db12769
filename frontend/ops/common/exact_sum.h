/* Exact sums of products of 8-bit integers, by f32 contractions, which have the fast kernels.
 *
 * f32 holds every integer up to 2^24, so it adds without rounding, in any order, as long as no part
 * of the sum can pass that. A longer sum is cut into chunks, whose results are added as i32. */
#ifndef FRONTEND_OPS_COMMON_EXACT_SUM_H
#define FRONTEND_OPS_COMMON_EXACT_SUM_H

#include "frontend/ops/common/quantisation.h"

struct exact_sum {
    expr steps; /* along the axis that may be cut */
    expr chunks;
    expr chunk_length;
    enum dtype type; /* of the operands: f32, or i32 if even one step is too long */
    expr chunk;      /* the rest is set by exact_sum_add_axis() */
    expr is_inside;
};

/* Each step adds `taps` products. The weights are a matrix with one zero point or one for each
 * output, whose outputs are its rows or else its columns; constant ones allow longer chunks. */
struct exact_sum exact_sum_plan(struct graph *g, const struct quantised *weights,
                                bool outputs_are_rows, expr steps, expr taps);
/* Adds the axis to a contraction, and returns the step. */
expr exact_sum_add_axis(struct graph *g, struct exact_sum *sum, struct node *node);
/* The sum as i32, in the nest's shape. The operands are f32 from which the zero points are taken.
 */
struct value *exact_sum_store(struct op *op, const struct exact_sum *sum, const struct nest *nest,
                              expr term, expr factor);

#endif
