/* The sliding window of convolutions and pools, over the dimensions after batch and channel. */
#ifndef FRONTEND_OPS_COMMON_WINDOW_H
#define FRONTEND_OPS_COMMON_WINDOW_H

#include "frontend/lowering/op.h"

struct window_axis {
    expr input;
    expr output;
    expr kernel;
    expr pad_begin;
    expr pad_end;
    int64_t stride;
    int64_t dilation;
};

struct window {
    bool is_transposed; /* it slides over the output, and gathers from the input */
    int rank;
    struct window_axis axes[MAX_RANK];
};

/* Both read the attributes that the operators share. `weights` is NULL for a pool. */
struct window window_read(struct op *op, const struct shape *x, const struct shape *weights);
struct window window_read_transposed(struct op *op, const struct shape *x,
                                     const struct shape *weights);

/* How a convolution divides its channels. */
struct groups {
    expr count;
    expr inputs; /* of each group */
    expr outputs;
};

struct groups window_groups(struct op *op, const struct window *window, const struct shape *x,
                            const struct shape *weights);

struct shape window_output_shape(const struct window *window, expr batch, expr channels);
/* The input index under the first tap of the window at `output`. */
expr window_start(struct graph *g, const struct window_axis *axis, expr output);

/* One tap of a window. Each array has one entry for each spatial dimension. */
struct tap {
    expr kernel[MAX_RANK];
    expr input[MAX_RANK];
    expr inside; /* whether `input` lies in the tensor, not its padding */
};

/* Adds the kernel's axes as inner axes to a nest over the output. */
struct tap window_slide(struct graph *g, const struct nest *nest, const struct window *window);
/* x[first, second, spatial...], widened. */
expr load_spatial(struct graph *g, struct value *x, expr first, expr second, const expr *spatial);

#endif
