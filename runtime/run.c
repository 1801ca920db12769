/* Runs a session. If the plan has only launches and the shapes have not changed, a run is one
 * enqueue for each. */
#include "runtime/session.h"
#include "runtime/validate.h"

static clonx_error *reserve_buffer(clonx_session *session, size_t index)
{
    const clonx_device *device = session->model->device;
    const Bundle__Buffer *buffer = session->model->plan->buffers[index];
    struct clx_memory *memory = session->memories[index];
    const int64_t bytes = session->calculator.values[buffer->bytes].integer;
    if (bytes < 0)
        return clx_error(CLONX_SHAPE, "a buffer's size comes out negative; use larger inputs");
    switch (buffer->kind) {
    case BUNDLE__BUFFER_KIND__BUFFER_INPUT:
        if ((uint64_t)bytes > session->ports[CLONX_INPUT][buffer->index].tensor.bytes)
            return clx_invalid_bundle("an input is smaller than its buffer");
        return NULL;
    case BUNDLE__BUFFER_KIND__BUFFER_OUTPUT:
    case BUNDLE__BUFFER_KIND__BUFFER_ARENA:
        return clx_memory_reserve(device, memory, (uint64_t)bytes);
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
        return clx_memory_reserve(device, memory, sizeof(cl_uint));
    default:
        return NULL;
    }
}

static clonx_error *check_outputs_fit(const clonx_session *session)
{
    const struct clx_port *outputs = session->ports[CLONX_OUTPUT];
    for (size_t i = 0; i < session->model->bundle.manifest->n_outputs; i++)
        if (outputs[i].tensor.bytes > outputs[i].memory.bytes)
            return clx_invalid_bundle("an output is larger than its buffer");
    return NULL;
}

static clonx_error *bind_launches(clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    clonx_error *error = check_outputs_fit(session);
    for (size_t i = 0; !error && i < plan->n_run; i++)
        error = clx_launch_bind(&session->launches[i], session->model, plan->run[i],
                                session->calculator.values, session->memories);
    return error;
}

static clonx_error *bind_shapes(clonx_session *session)
{
    clonx_error *error = clx_resolve_shapes(session);
    if (!error && session->only_launches)
        error = clx_shape_outputs(session);
    for (size_t i = 0; !error && i < session->model->plan->n_buffers; i++)
        error = reserve_buffer(session, i);
    if (!error && session->only_launches)
        error = bind_launches(session);
    session->is_bound = !error;
    return error;
}

/* The fault buffer stays zero until a run fails, so it is not cleared for every run. */
static clonx_error *clear_fault(clonx_session *session)
{
    if (!session->fault.handle || session->fault_is_clear)
        return NULL;
    const cl_uint zero = 0;
    clonx_error *error = clx_memory_write(session->queue, &session->fault, &zero, sizeof zero);
    session->fault_is_clear = !error;
    return error;
}

/* Lets what was enqueued end, so that it cannot fail a later run. */
static clonx_error *abandon_run(clonx_session *session, clonx_error *error)
{
    clonx_error_free(clonx_wait(session));
    session->has_outputs = false;
    return error;
}

static clonx_error *step_through(clonx_session *session)
{
    clonx_error *error = clx_run_steps(session);
    if (!error)
        error = clx_shape_outputs(session);
    if (!error)
        error = check_outputs_fit(session);
    /* A buffer that failed to grow may be left with no memory. */
    session->is_bound = !error;
    return error;
}

static clonx_error *enqueue_run(clonx_session *session)
{
    session->has_outputs = false;
    clonx_error *error = session->is_bound ? NULL : bind_shapes(session);
    if (!error)
        error = clear_fault(session);
    if (error)
        return error;
    session->is_running = true;
    session->launch_count = 0;
    if (session->profile)
        clx_profile_clear(session->profile, session->model->plan->n_run);
    error = session->only_launches ? clx_enqueue_launches(session) : step_through(session);
    if (error)
        return abandon_run(session, error);
    session->has_outputs = true;
    return NULL;
}

static clonx_error *finish_queue(const clonx_session *session)
{
    const cl_int status = clFinish(session->queue);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clFinish");
}

/* The queue is in order, so the blocking read is also the wait. */
clonx_error *clx_read_fault(const clonx_session *session)
{
    if (!session->fault.handle)
        return finish_queue(session);
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    cl_uint fault = 0;
    clonx_error *error = clx_memory_read(session->queue, &session->fault, 0, &fault, sizeof fault);
    if (error || fault == 0)
        return error;
    if (fault > manifest->n_faults)
        return clx_invalid_bundle("a kernel reported a fault that has no message");
    return clx_error(CLONX_BAD_DATA, "%s", manifest->faults[fault - 1]);
}

clonx_error *clonx_wait(clonx_session *session)
{
    if (!session)
        return clx_null_argument(__func__);
    if (!session->is_running)
        return NULL;
    session->is_running = false;
    clonx_error *error = clx_read_fault(session);
    if (error) {
        session->has_outputs = false;
        session->fault_is_clear = false;
    }
    return error;
}

clonx_error *clonx_enqueue(clonx_session *session)
{
    if (!session)
        return clx_null_argument(__func__);
    clonx_error *error = enqueue_run(session);
    if (error)
        return error;
    const cl_int status = clFlush(session->queue);
    return status == CL_SUCCESS ? NULL : abandon_run(session, clx_driver_error(status, "clFlush"));
}

clonx_error *clonx_run(clonx_session *session)
{
    if (!session)
        return clx_null_argument(__func__);
    clonx_error *error = enqueue_run(session);
    return error ? error : clonx_wait(session);
}
