/* Gives the host a pointer through which to write or read a buffer's contents. If the device shares
 * the host's memory, the buffer itself is mapped. Otherwise the host gets a staging buffer of
 * pinned memory, which the device can copy at the full speed of its bus. A zeroed struct has
 * nothing mapped. */
#ifndef RUNTIME_DEVICE_MAPPING_H
#define RUNTIME_DEVICE_MAPPING_H

#include "runtime/device/memory.h"

struct clx_mapping {
    cl_mem mapped; /* the buffer, or `pinned`'s, that is mapped at `host`; or NULL */
    void *host;
    struct clx_memory pinned; /* the staging buffer, which stays mapped */
    cl_mem destination;       /* where the staging buffer is to be copied, or NULL */
    uint64_t bytes;           /* how much to copy there */
    cl_event upload;          /* the last copy from the pinned memory, or NULL */
};

/* Ends any earlier mapping, and sets `m->host`. The buffer must live until the mapping ends. */
clonx_error *clx_mapping_begin(struct clx_mapping *m, const clonx_device *device,
                               cl_command_queue queue, const struct clx_memory *memory,
                               uint64_t bytes, bool is_written);
/* Later commands on the queue see what the host wrote. It does not wait. */
clonx_error *clx_mapping_end(struct clx_mapping *m, cl_command_queue queue);
/* These two copy by way of the pinned memory on any device, and do not wait for the copy. An upload
 * is done with `host` when it returns. A download is at `m->host` once the queue has finished. */
clonx_error *clx_mapping_upload(struct clx_mapping *m, const clonx_device *device,
                                cl_command_queue queue, const struct clx_memory *memory,
                                const void *host, uint64_t bytes);
clonx_error *clx_mapping_download(struct clx_mapping *m, const clonx_device *device,
                                  cl_command_queue queue, const struct clx_memory *memory,
                                  uint64_t bytes);
void clx_mapping_close(struct clx_mapping *m, cl_command_queue queue);

#endif
