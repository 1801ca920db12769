#include "runtime/model/watch.h"

#include "runtime/device/loader.h"
#include "runtime/model/launch.h"

#include <stdlib.h>
#include <string.h>

bool clx_needs_watching(const struct clx_watch *watch, struct clx_proof *proof, size_t grid)
{
    if (proof->clearings != watch->clearings)
        *proof = (struct clx_proof){.clearings = watch->clearings};
    bool is_new = grid > proof->largest_grid;
    if (is_new)
        proof->largest_grid = grid;
    if (proof->run != watch->run) {
        is_new |= grid != proof->first_grid;
        proof->run = watch->run;
        proof->first_grid = grid;
    }
    return is_new;
}

/* Above CL_COMPLETE until it has ended, and below that if it failed. */
static cl_int find_state(cl_event event, bool waits)
{
    const cl_int waited = waits ? clWaitForEvents(1, &event) : CL_SUCCESS;
    cl_int state = CL_COMPLETE;
    const cl_int asked =
        clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    if (asked != CL_SUCCESS || state < CL_COMPLETE)
        return asked != CL_SUCCESS ? asked : state;
    return waits ? waited : state;
}

/* Drops the launches that have ended. */
static void collect(struct clx_watch *watch, bool waits)
{
    size_t ended = 0;
    for (; ended < watch->count; ended++) {
        const struct clx_watched *launch = &watch->items[ended];
        const cl_int state = find_state(launch->event, waits);
        if (state > CL_COMPLETE)
            break;
        if (state < CL_COMPLETE && !watch->failure) {
            watch->failure =
                clx_step_error(clx_driver_error(state, "its launch"), launch->model, launch->step);
            watch->culprit = *launch;
        }
        (void)clReleaseEvent(launch->event);
    }
    watch->count -= ended;
    if (ended > 0)
        memmove(watch->items, watch->items + ended, watch->count * sizeof *watch->items);
}

bool clx_watch_reserve(struct clx_watch *watch)
{
    if (watch->count < watch->capacity)
        return true;
    collect(watch, false);
    if (watch->count < watch->capacity / 2)
        return true;
    const size_t capacity = 2 * watch->capacity + 64;
    struct clx_watched *items = realloc(watch->items, capacity * sizeof *items);
    if (!items)
        return false;
    watch->items = items;
    watch->capacity = capacity;
    return true;
}

void clx_watch_add(struct clx_watch *watch, struct clx_watched launch, cl_event *shared)
{
    watch->items[watch->count++] = launch;
    if (shared) {
        (void)clRetainEvent(launch.event);
        *shared = launch.event;
    }
}

clonx_error *clx_watch_check(struct clx_watch *watch, clonx_error *error)
{
    collect(watch, true);
    if (!watch->failure)
        return error;
    clonx_error_free(error);
    return clx_error(clonx_error_code(watch->failure), "%s", clonx_error_message(watch->failure));
}

bool clx_shrink_culprit(struct clx_watch *watch, const clonx_error *cause)
{
    const struct clx_watched culprit = watch->culprit;
    watch->culprit = (struct clx_watched){0};
    return culprit.model && clx_shrink_kernel(&culprit.model->kernels, culprit.step->kernel,
                                              culprit.group_size, cause);
}

void clx_watch_clear(struct clx_watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        (void)clReleaseEvent(watch->items[i].event);
    free(watch->items);
    clonx_error_free(watch->failure);
    *watch = (struct clx_watch){.clearings = watch->clearings + 1, .run = watch->run};
}
