/* PoCL compiles each kernel by itself, at its first launch. It generates the machine code more than
 * once and then starts a linker, which takes longer than optimising most kernels does. So on PoCL
 * the kernels become ordinary functions, and many of them share a dispatcher: a kernel that calls
 * the one which its first argument names. A work-item of the dispatcher does the work of whole
 * groups. That is possible for the kernels that take any group size, as they have no barrier. */
#ifndef RUNTIME_MODEL_DISPATCHERS_H
#define RUNTIME_MODEL_DISPATCHERS_H

#include "runtime/bundle/bundle.h"
#include "runtime/support/opencl.h"
#include "runtime/support/text.h"

/* Its parameters are the order, then `buffers` pointers, then `numbers` longs. A zeroed struct
 * stands for no dispatcher. */
struct clx_dispatcher {
    uint32_t name; /* from 1; unique within its program */
    uint32_t buffers;
    uint32_t numbers;
};

/* A kernel, and where to say which dispatcher it gets. */
struct clx_member {
    const Bundle__Step *step; /* any that launches it */
    bool is_likely;           /* to be launched soon */
    double bytes_touched;     /* by all its launches together */
    struct clx_dispatcher *dispatcher;
};

bool clx_can_be_dispatched(const Bundle__Kernel *kernel);
/* Appends the members' sources, and the dispatchers that it shares them among. */
void clx_print_dispatchers(struct clx_text *source, const Bundle__Manifest *manifest,
                           const struct clx_member *members, size_t count);

/* Creates a cl_kernel in which the arguments that a member does not use are already set. */
cl_kernel clx_create_dispatcher(cl_program program, const struct clx_dispatcher *dispatcher,
                                cl_int *status);
/* The parameter that takes a step's argument. */
cl_uint clx_dispatched_position(const struct clx_dispatcher *dispatcher, const Bundle__Step *step,
                                size_t argument);
/* Sets the first argument, to run so many groups of the step's kernel. */
cl_int clx_order_dispatch(cl_kernel kernel, const Bundle__Step *step, size_t groups);
/* How many work-items that takes, each in a group of its own. */
size_t clx_dispatcher_grid(size_t groups);

#endif
