/* Recognises a convolution's sliding windows from the addresses that its operand reads. */
#ifndef CODEGEN_LOWER_WINDOWS_H
#define CODEGEN_LOWER_WINDOWS_H

#include "ir/graph.h"

enum {
    MAX_WINDOWS = 3
};

/* Two axes form a window if the operand, with its bounds checks, depends on them only through
 * stride * output + tap. To read it at any place below `span`, set the output to 0 and the tap
 * to that place. */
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

/* The windows of the first accumulator's term, along outputs that no factor depends on. */
struct windows find_windows(struct graph *g, const struct node *node);

#endif
