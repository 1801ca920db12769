/* A launch on PoCL puts its threads to sleep and wakes them again, which takes as long as a small
 * kernel does. So consecutive steps of one dispatcher become a single launch, a relay, with a
 * work-item for each thread. These follow a script, and wait for one another between its steps.
 *
 * That cannot hang, however few of them run at once: work is drawn by ticket, so one waits only
 * for work that a running one has begun. It leaves if it has to wait for long, as it does on a busy
 * machine, and the others then do the rest. */
#ifndef RUNTIME_MODEL_RELAY_H
#define RUNTIME_MODEL_RELAY_H

#include "runtime/model/dispatchers.h"
#include "runtime/model/launch.h"

/* A zeroed struct is an empty relay. */
struct clx_relay {
    const clonx_model *model;
    const Bundle__Step *first;
    struct clx_watch *watch; /* if any of its launches needs watching */
    size_t threads;          /* that it can keep busy */
    double work;
    size_t word_count;
    size_t buffer_count;
    cl_mem buffers[CLX_MOST_DISPATCHED_ARGUMENTS];
    struct clx_script script;
};

/* Adds a dispatched launch, after enqueuing the earlier ones if it cannot join them. `memories` has
 * the plan's buffers, which must live until it is enqueued too. `work` is its rough cost, in
 * arithmetic operations. */
clonx_error *clx_relay_add(struct clx_relay *relay, cl_command_queue queue,
                           struct clx_launch *launch, struct clx_memory *const *memories,
                           struct clx_watch *watch, double work);
/* Enqueues the launches, if there are any, and empties the relay. `event` may be NULL. */
clonx_error *clx_relay_flush(struct clx_relay *relay, cl_command_queue queue, cl_event *event);

#endif
