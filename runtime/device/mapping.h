/* Lets the host write or read a buffer's contents in place. Where the device shares the host's
 * memory, that is the buffer itself. Elsewhere it is pinned memory, which the device copies at the
 * full speed of its bus. All zeros is nothing mapped. */
#ifndef RUNTIME_DEVICE_MAPPING_H
#define RUNTIME_DEVICE_MAPPING_H

#include "runtime/device/memory.h"

struct clx_mapping {
    cl_mem mapped; /* the buffer, or `pinned`'s, that is mapped at `host`; or NULL */
    void *host;
    struct clx_memory pinned; /* stays mapped */
    cl_mem destination;       /* that the caller is writing the pinned memory for, or NULL */
    uint64_t bytes;           /* of that */
    cl_event upload;          /* the last copy from the pinned memory, or NULL */
};

/* Ends what was mapped before, and sets `host`. The buffer must stay until the mapping ends. */
clonx_error *clx_mapping_begin(struct clx_mapping *m, const clonx_device *device,
                               cl_command_queue queue, const struct clx_memory *memory,
                               uint64_t bytes, bool is_written);
/* Later commands on the queue see what the host wrote. It does not wait. */
clonx_error *clx_mapping_end(struct clx_mapping *m, cl_command_queue queue);
void clx_mapping_close(struct clx_mapping *m, cl_command_queue queue);

#endif
