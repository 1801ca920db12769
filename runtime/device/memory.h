/* A buffer on the device that only grows. All zeros is one that is not yet allocated. */
#ifndef RUNTIME_DEVICE_MEMORY_H
#define RUNTIME_DEVICE_MEMORY_H

#include "runtime/device/device.h"

struct clx_memory {
    cl_mem handle;
    uint64_t bytes;
    /* Counts changes of handle. Handles cannot be compared, as a new one may reuse an old address.
     */
    int64_t generation;
    bool may_be_mapped; /* so it is allocated where the host reaches it too */
};

clonx_error *clx_check_allocation(const clonx_device *device, uint64_t bytes);
/* Growing loses the contents. A size beyond the device's limit changes nothing. */
clonx_error *clx_memory_reserve(const clonx_device *device, struct clx_memory *memory,
                                uint64_t bytes);
/* For sizes that creep up: it at least doubles, if the device allows. It does not wait. */
clonx_error *clx_memory_grow(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes, bool keeps_contents);
void clx_memory_swap(struct clx_memory *a, struct clx_memory *b);
/* It does not wait. */
clonx_error *clx_memory_copy(cl_command_queue queue, cl_mem to, cl_mem from, uint64_t bytes);
/* Gives it room for so many zeros, and writes them. It blocks. */
clonx_error *clx_memory_zero(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes);
/* Both block. */
clonx_error *clx_memory_write(cl_command_queue queue, const struct clx_memory *memory,
                              const void *host, uint64_t bytes);
clonx_error *clx_memory_read(cl_command_queue queue, const struct clx_memory *memory,
                             uint64_t offset, void *host, uint64_t bytes);
void clx_memory_release(struct clx_memory *memory);

#endif
