#include "runtime/session/profile.h"

#include "runtime/device/loader.h"
#include "runtime/session/session.h"
#include "runtime/support/os.h"

#include <string.h>

static void add_span(struct clx_step_totals *totals, cl_ulong start, cl_ulong end)
{
    /* The last launch may be collected first. */
    if (totals->first_start == 0 || start < totals->first_start)
        totals->first_start = start;
    totals->duration += end - start;
}

/* Every earlier launch was waited for too, so the time is this one's. */
static clonx_error *time_on_host(cl_event event, int64_t start, struct clx_step_totals *totals)
{
    const cl_int status = clWaitForEvents(1, &event);
    add_span(totals, (cl_ulong)start, (cl_ulong)clx_nanoseconds());
    (void)clReleaseEvent(event);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clWaitForEvents");
}

static cl_int add_times(cl_event event, struct clx_step_totals *totals)
{
    cl_ulong start = 0;
    cl_ulong end = 0;
    /* A read of the fault buffer shows that a kernel has ended, not that its event is updated. */
    cl_int status = clWaitForEvents(1, &event);
    if (status == CL_SUCCESS)
        status =
            clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    if (status == CL_SUCCESS)
        status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    if (status == CL_SUCCESS)
        add_span(totals, start, end);
    return status;
}

clonx_error *clx_profile_collect(struct clx_profile *profile)
{
    for (; profile->pending_count > 0; profile->pending_count--) {
        const size_t last = profile->pending_count - 1;
        const cl_int status =
            add_times(profile->pending[last].event, &profile->steps[profile->pending[last].step]);
        if (status != CL_SUCCESS)
            return clx_driver_error(status, "clGetEventProfilingInfo");
        (void)clReleaseEvent(profile->pending[last].event);
    }
    return NULL;
}

clonx_error *clx_profile_add(clonx_session *session, size_t step, bool is_first_piece,
                             cl_event event, int64_t enqueued_at)
{
    struct clx_profile *profile = session->form->profile;
    const Bundle__Step *launch = session->model->plan->run[step];
    struct clx_step_totals *totals = &profile->steps[step];
    totals->launches++;
    if (is_first_piece) {
        totals->flops =
            clx_add(totals->flops, clx_calculate(&session->form->calculator, launch->flops));
        totals->bytes =
            clx_add(totals->bytes, clx_calculate(&session->form->calculator, launch->bytes_moved));
    }
    if (!session->model->device->about.has_timer)
        return time_on_host(event, enqueued_at, totals);
    profile->pending[profile->pending_count].event = event;
    profile->pending[profile->pending_count++].step = step;
    return profile->pending_count == CLX_MOST_EVENTS ? clx_profile_collect(profile) : NULL;
}

void clx_profile_clear(struct clx_profile *profile, size_t step_count)
{
    for (; profile->pending_count > 0; profile->pending_count--)
        (void)clReleaseEvent(profile->pending[profile->pending_count - 1].event);
    memset(profile->steps, 0, step_count * sizeof *profile->steps);
}
