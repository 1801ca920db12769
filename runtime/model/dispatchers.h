/* PoCL compiles each kernel by itself, at its first launch. It generates the machine code more than
 * once and then starts a linker, which takes longer than optimising most kernels does. So on PoCL
 * the kernels become ordinary functions, and many of them share a dispatcher: a kernel that calls
 * those which a script names (see relay.h). A work-item of the dispatcher does the work of whole
 * groups. That is possible for the kernels that take any group size, as they have no barrier. */
#ifndef RUNTIME_MODEL_DISPATCHERS_H
#define RUNTIME_MODEL_DISPATCHERS_H

#include "runtime/bundle/bundle.h"
#include "runtime/model/script.h"
#include "runtime/support/text.h"

enum {
    CLX_MOST_DISPATCHED_ARGUMENTS = 120 /* OpenCL promises room for 128 pointers */
};

/* Its parameters are a script, and then `buffers` pointers. A zeroed struct stands for none. */
struct clx_dispatcher {
    uint32_t name; /* from 1; unique within its program */
    uint32_t buffers;
};

/* A kernel, and where to say which dispatcher it gets. */
struct clx_member {
    const Bundle__Step *step; /* any that launches it */
    bool is_likely;           /* to be launched soon */
    double bytes_touched;     /* by all its launches together */
    struct clx_dispatcher *dispatcher;
};

uint32_t clx_count_buffers(const Bundle__Step *step);
bool clx_can_be_dispatched(const Bundle__Kernel *kernel, const Bundle__Step *step);
/* Appends the members' sources, and the dispatchers that it shares them among. */
void clx_print_dispatchers(struct clx_text *source, const Bundle__Manifest *manifest,
                           const struct clx_member *members, size_t count);

struct clx_dispatch {
    cl_context context;
    cl_program program;
    const struct clx_dispatcher *dispatcher;
    struct clx_script *script;
    size_t word_count;
    const cl_mem *buffers;
    size_t buffer_count;
    size_t threads;
};

/* Enqueues a dispatcher, with a copy of the script. `event` may be NULL. */
cl_int clx_dispatch(const struct clx_dispatch *d, cl_command_queue queue, cl_event *event);

#endif
