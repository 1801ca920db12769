/* The buffer in which kernels report a fault. The host looks at it after every run, and on NVIDIA's
 * GPUs a copy of even one word takes 10 microseconds. Kernels seldom touch it, so there it lies in
 * the host's memory. */
#ifndef RUNTIME_SESSION_FAULT_WORD_H
#define RUNTIME_SESSION_FAULT_WORD_H

#include "runtime/device/memory.h"
#include "runtime/device/queue.h"

/* Does nothing if it is allocated already. */
clonx_error *clx_fault_word_reserve(const clonx_device *device, struct clx_memory *memory);
/* Waits for all that is on `on`, which is one of the two in `queue`. */
clonx_error *clx_fault_word_read(const struct clx_queue *queue, cl_command_queue on,
                                 const struct clx_memory *memory, cl_int *word);

#endif
