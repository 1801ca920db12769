/* A buffer of the application's, which kernels use in place. All zeros is none. */
#ifndef RUNTIME_DEVICE_LENT_H
#define RUNTIME_DEVICE_LENT_H

#include "runtime/device/device.h"

struct clx_lent {
    cl_mem handle;
    uint64_t bytes;
    cl_mem whole;   /* the buffer that it is a part of; NULL if it lies in the host's memory */
    uint64_t start; /* its offset in that, or its address */
};

/* Checks that kernels can use the buffer, and retains it. */
clonx_error *clx_lent_take(struct clx_lent *lent, const clonx_device *device, cl_mem handle,
                           bool is_written);
bool clx_lent_overlap(const struct clx_lent *a, const struct clx_lent *b);
void clx_lent_release(struct clx_lent *lent);

#endif
