/* Reading a tensor between its elements, at coordinates that come from data. */
#ifndef FRONTEND_OPS_COMMON_SAMPLING_H
#define FRONTEND_OPS_COMMON_SAMPLING_H

#include "frontend/lowering/op.h"

enum {
    MAX_TAPS = 4
};

/* The elements that one coordinate draws on. Every index lies inside the dimension. */
struct taps {
    int count;
    expr indices[MAX_TAPS];
    expr weights[MAX_TAPS];
    expr present[MAX_TAPS]; /* false where the element is padding, and counts as 0 */
};

/* Adds the element at a whole-numbered coordinate, which may lie outside the dimension. */
void taps_add(struct graph *g, struct taps *taps, expr coordinate, expr dim, expr weight);
/* The two neighbours of a coordinate. */
struct taps taps_linear(struct graph *g, expr coordinate, expr dim);
/* Requires that the dimensions after batch and channel have elements to sample. */
void op_require_samples(struct op *op, const struct value *x);
/* Folds the weighted elements of x[batch, channel] with OP_ADD or OP_MAX. `axes` has an entry for
 * each further dimension. */
expr sample_taps(struct graph *g, struct value *x, expr batch, expr channel,
                 const struct taps *axes, enum expr_op fold);

#endif
