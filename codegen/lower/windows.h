/* Finds the sliding windows of a convolution in its operand's addresses. */
#ifndef CODEGEN_LOWER_WINDOWS_H
#define CODEGEN_LOWER_WINDOWS_H

#include "ir/graph.h"

enum {
    MAX_WINDOWS = 3
};

/* The operand, guards included, depends on two axes only through stride * output + tap. So it can
 * be had at any place below `span` by setting the output to 0 and the tap to that place. */
struct window {
    expr output;
    expr tap;
    int64_t stride; /* less than the number of taps */
    expr span;
};

/* The last one moves fastest in the operand's memory. */
struct windows {
    int count;
    struct window items[MAX_WINDOWS];
    uint64_t axes; /* var_bit() of all the outputs and taps */
};

/* Those of a contraction's term that its factor does not slide with. */
struct windows find_windows(struct graph *g, const struct node *node);

#endif
