/* Computes exact sums of products of 8-bit integers as f32 contractions, which have fast kernels.
 *
 * f32 holds every integer up to 2^24, so it adds without rounding, in any order, as long as no
 * partial sum can exceed that. A longer sum is cut into chunks, whose results are added as i32. */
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

/* Chooses the chunks. Each step adds `taps` products. The weights are a matrix with an output for
 * each row or each column, and one zero point for all or each. Constant ones allow longer
 * chunks. */
struct exact_sum exact_sum_plan(struct graph *g, const struct quantised *weights,
                                bool outputs_are_rows, expr steps, expr taps);
/* Adds the axis to a contraction, and returns the step. */
expr exact_sum_add_axis(struct graph *g, struct exact_sum *sum, struct node *node);
/* Stores the sum as i32. The operands are f32, with their zero points already subtracted. */
struct value *exact_sum_store(struct op *op, const struct exact_sum *sum, const struct nest *nest,
                              expr term, expr factor);

#endif
