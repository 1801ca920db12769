/* A session's command queue, which may be the application's, and the events that mark the ends of
 * its runs. */
#ifndef RUNTIME_DEVICE_QUEUE_H
#define RUNTIME_DEVICE_QUEUE_H

#include "runtime/device/memory.h"

struct clx_queue {
    const clonx_device *device;
    cl_command_queue handle;
    /* A private queue for commands that must not wait behind the application's. If the application
     * gave no queue, this is the same as `handle`. */
    cl_command_queue side;
    cl_event end;           /* of the last run, or NULL */
    cl_event batch;         /* the end of the last batch of launches, or NULL */
    struct clx_memory gate; /* a copy within it makes the queue wait for an event */
};

/* `given` may be NULL. Needs clx_queue_close() even if it fails. */
clonx_error *clx_queue_open(struct clx_queue *queue, const clonx_device *device,
                            cl_command_queue given, bool profiles);
void clx_queue_close(struct clx_queue *queue);
clonx_error *clx_queue_flush(const struct clx_queue *queue);

/* Later commands wait for `after`, unless that is NULL. */
clonx_error *clx_queue_begin_run(struct clx_queue *queue, cl_event after);
/* Flushes a batch of launches. If it may block, it then waits for the batch before this one. */
clonx_error *clx_queue_end_batch(struct clx_queue *queue, bool may_block);
/* Flushes, and sets `*done` to an event for the end of the run. `done` may be NULL. */
clonx_error *clx_queue_end_run(struct clx_queue *queue, cl_event *done);
/* The timeout is as for clonx_wait. */
clonx_error *clx_queue_await_end(struct clx_queue *queue, int64_t timeout_ns);

#endif
