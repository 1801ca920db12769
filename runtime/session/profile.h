/* The profile of the last run: each step's time, summed over its launches if it is in a loop. */
#ifndef RUNTIME_SESSION_PROFILE_H
#define RUNTIME_SESSION_PROFILE_H

#include "runtime/model/model.h"

struct clx_step_totals {
    int64_t launches;
    int64_t flops;
    int64_t bytes;
    cl_ulong first_start;
    cl_ulong duration;
};

enum {
    CLX_MOST_EVENTS = 8192
};

struct clx_profile {
    struct {
        cl_event event;
        size_t step;
    } pending[CLX_MOST_EVENTS]; /* launches whose times are not in the totals yet */
    size_t pending_count;
    struct clx_step_totals steps[];
};

/* Records a launch of a run step, and takes ownership of its event. It waits if too many events are
 * pending. It also waits if the device has no timer, and then times the launch on the host's clock,
 * from `enqueued_at`. */
clonx_error *clx_profile_add(clonx_session *session, size_t step, bool is_first_piece,
                             cl_event event, int64_t enqueued_at);
/* Waits for the pending launches, and adds their times. */
clonx_error *clx_profile_collect(struct clx_profile *profile);
void clx_profile_clear(struct clx_profile *profile, size_t step_count);

#endif
