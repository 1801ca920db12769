/* The cl_kernel of one step, with its arguments and grid. It remembers the arguments, so that a run
 * sets only those that have changed. A zeroed struct is one that is not yet bound. */
#ifndef RUNTIME_MODEL_LAUNCH_H
#define RUNTIME_MODEL_LAUNCH_H

#include "runtime/model/watch.h"

struct clx_launch {
    const clonx_model *model;
    const Bundle__Step *step;
    cl_kernel kernel;
    bool is_dispatched; /* it has no `kernel`, and is run by a relay */
    size_t global_size; /* 0 skips the step */
    size_t group_size;
    size_t piece_size;  /* the most work-items that are enqueued at once */
    double piece_share; /* of a submission; see runtime/device/watchdog.h */
    int64_t *arguments; /* as last set: a number, or a buffer's generation */
    size_t known_arguments;
    struct clx_proof proof;
};

/* The formula of a launch's work-items. */
static inline uint32_t clx_items_formula(const Bundle__Step *step)
{
    return step->is_substitute ? step->formula : step->items;
}

/* Sets the grid, and the arguments that have changed. `memories` has an entry for each of the
 * plan's buffers, followed by the fault buffer. The step's kernel must be built, unless `items` is
 * 0. */
clonx_error *clx_launch_bind(struct clx_launch *launch, const clonx_model *model,
                             const Bundle__Step *step, int64_t items, const union clx_value *values,
                             struct clx_memory *const *memories);
/* Enqueues the piece that starts at work-item `first`. Some failures show only later, in `watch`.
 * `event` may be NULL. */
clonx_error *clx_launch_enqueue(struct clx_launch *launch, size_t first, cl_command_queue queue,
                                struct clx_watch *watch, cl_event *event);
void clx_launch_release(struct clx_launch *launch);
/* Names the step's kernel and first node in front of the message. */
CLX_NEVER_NULL clonx_error *clx_step_error(clonx_error *cause, const clonx_model *model,
                                           const Bundle__Step *step);

#endif
