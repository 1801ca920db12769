/* What one launch of a dispatcher is to run, as the host and the kernel both see it. */
#ifndef RUNTIME_MODEL_SCRIPT_H
#define RUNTIME_MODEL_SCRIPT_H

#include "runtime/support/opencl.h"

enum {
    CLX_MOST_SCRIPT_STEPS = 64,
    CLX_MOST_SCRIPT_WORDS = 768,
    CLX_STEP_HEAD_WORDS = 3,
    CLX_MOST_LANES = 8
};

/* Each step's groups are divided among lanes. A thread starts with the same lane in every step, so
 * that it tends to read what its own cache holds, and then helps with the others. */
struct clx_script {
    cl_ulong finished[CLX_MOST_SCRIPT_STEPS];               /* counts groups, from zero */
    cl_uint tickets[CLX_MOST_LANES][CLX_MOST_SCRIPT_STEPS]; /* likewise */
    cl_ulong steps;
    /* For each step: its kernel, its groups, how many arguments follow, and those. A buffer is
     * given by its position among the dispatcher's. */
    cl_long words[CLX_MOST_SCRIPT_WORDS];
};

#endif
