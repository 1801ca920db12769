/* A device buffer that grows on demand and never shrinks. A zeroed struct is not yet allocated. */
#ifndef RUNTIME_DEVICE_MEMORY_H
#define RUNTIME_DEVICE_MEMORY_H

#include "runtime/device/device.h"

struct clx_memory {
    cl_mem handle;
    uint64_t bytes;
    /* Goes up whenever `handle` is replaced. Comparing handles would not show that, because a new
     * one may reuse an old address. */
    int64_t generation;
    bool may_be_mapped; /* so it is allocated where the host reaches it too */
};

clonx_error *clx_check_allocation(const clonx_device *device, uint64_t bytes);
/* Makes the buffer at least this large. Growing loses the contents. If the size is beyond the
 * device's limit, the call fails and changes nothing. */
clonx_error *clx_memory_reserve(const clonx_device *device, struct clx_memory *memory,
                                uint64_t bytes);
/* The same for sizes that rise in small steps: a small buffer at least doubles, and a large one
 * gains an eighth, if the device allows.
 * It does not wait. */
clonx_error *clx_memory_grow(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes, bool keeps_contents);
void clx_memory_swap(struct clx_memory *a, struct clx_memory *b);
/* It does not wait. */
clonx_error *clx_memory_copy(cl_command_queue queue, cl_mem to, cl_mem from, uint64_t bytes);
/* Reserves that many bytes and fills them with zeros. It blocks. */
clonx_error *clx_memory_zero(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes);
/* Both block. */
clonx_error *clx_memory_write(cl_command_queue queue, const struct clx_memory *memory,
                              const void *host, uint64_t bytes);
clonx_error *clx_memory_write_at(cl_command_queue queue, const struct clx_memory *memory,
                                 uint64_t offset, const void *host, uint64_t bytes);
clonx_error *clx_memory_read(cl_command_queue queue, const struct clx_memory *memory,
                             uint64_t offset, void *host, uint64_t bytes);
void clx_memory_release(struct clx_memory *memory);

#endif
