/* A cl_mem buffer that the application lends for an input or an output, and that kernels use in
 * place. A zeroed struct means that there is none. */
#ifndef RUNTIME_DEVICE_LENT_H
#define RUNTIME_DEVICE_LENT_H

#include "runtime/device/device.h"

struct clx_lent {
    cl_mem handle;
    uint64_t bytes;
    cl_mem whole;   /* its parent if it is a sub-buffer, else itself; NULL for host memory */
    uint64_t start; /* its offset in `whole`, or its address in the host's memory */
};

/* Checks that kernels can use the buffer, and retains it. */
clonx_error *clx_lent_take(struct clx_lent *lent, const clonx_device *device, cl_mem handle,
                           bool is_written);
bool clx_lent_overlap(const struct clx_lent *a, const struct clx_lent *b);
void clx_lent_release(struct clx_lent *lent);

#endif
