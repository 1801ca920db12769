/* The one-word buffer in which kernels report a fault, such as an index out of range. The host
 * reads it after every run, and on NVIDIA's GPUs copying even one word takes 10 microseconds.
 * Kernels seldom write it, so on those GPUs it is allocated in the host's memory. */
#ifndef RUNTIME_SESSION_FAULT_WORD_H
#define RUNTIME_SESSION_FAULT_WORD_H

#include "runtime/device/memory.h"
#include "runtime/device/queue.h"

/* Does nothing if it is allocated already. */
clonx_error *clx_fault_word_reserve(const clonx_device *device, struct clx_memory *memory);
/* Reads the word once everything on `on` has finished. That is `queue->handle` or `queue->side`. */
clonx_error *clx_fault_word_read(const struct clx_queue *queue, cl_command_queue on,
                                 const struct clx_memory *memory, cl_int *word);

#endif
