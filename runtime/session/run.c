/* Runs a session. If the plan has only launches and the shapes have not changed, a run does nothing
 * but enqueue each kernel. */
#include "runtime/bundle/validate.h"
#include "runtime/device/driver_notes.h"
#include "runtime/device/loader.h"
#include "runtime/model/loop_guard.h"
#include "runtime/session/fault_word.h"
#include "runtime/session/session.h"

static clonx_error *create_counter(const clonx_session *session, struct clx_memory *memory,
                                   uint64_t bytes)
{
    clonx_error *error =
        clx_memory_zero(session->model->device, session->queue.side, memory, bytes);
    if (error)
        clx_memory_release(memory);
    return error;
}

static clonx_error *reserve_buffer(clonx_session *session, size_t index)
{
    const clonx_device *device = session->model->device;
    const Bundle__Buffer *buffer = session->model->plan->buffers[index];
    struct clx_memory *memory = session->form->memories[index];
    const int64_t bytes = session->form->calculator.values[buffer->bytes].integer;
    if (bytes < 0)
        return clx_error(CLONX_SHAPE, "a buffer's size comes out negative; use larger inputs");
    switch (buffer->kind) {
    case BUNDLE__BUFFER_KIND__BUFFER_INPUT:
        if ((uint64_t)bytes > session->ports[CLONX_INPUT][buffer->index].tensor.bytes)
            return clx_invalid_bundle("an input is smaller than its buffer");
        return NULL;
    case BUNDLE__BUFFER_KIND__BUFFER_OUTPUT:
        if (buffer->index >= (uint32_t)clonx_model_count(session->model, CLONX_OUTPUT))
            return clx_reserve_state(session, index, (uint64_t)bytes);
        return clx_reserve_output(session, buffer->index, (uint64_t)bytes);
    case BUNDLE__BUFFER_KIND__BUFFER_ARENA:
        return clx_memory_grow(device, session->queue.handle, memory, (uint64_t)bytes, false);
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
        return clx_fault_word_reserve(device, memory);
    case BUNDLE__BUFFER_KIND__BUFFER_COUNTER:
        return memory->handle ? NULL : create_counter(session, memory, (uint64_t)bytes);
    default:
        return NULL;
    }
}

static clonx_error *check_outputs_fit(const clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    const struct clx_port *outputs = session->ports[CLONX_OUTPUT];
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (plan->buffers[i]->kind == BUNDLE__BUFFER_KIND__BUFFER_OUTPUT &&
            outputs[plan->buffers[i]->index].tensor.bytes > session->form->memories[i]->bytes)
            return clx_invalid_bundle("an output is larger than its buffer");
    return NULL;
}

static clonx_error *bind_launches(clonx_session *session)
{
    clonx_error *error = check_outputs_fit(session);
    const size_t count = clx_binds_every_run(session) ? 0 : session->model->plan->n_run;
    for (size_t i = 0; !error && i < count; i++)
        error = clx_bind_step(session, i);
    return error;
}

static clonx_error *bind_shapes(clonx_session *session)
{
    const clonx_device *device = session->model->device;
    clonx_error *error = clx_resolve_shapes(session);
    if (!error)
        error = clx_check_overlaps(session);
    if (!error && session->form->only_launches)
        error = clx_shape_outputs(session);
    if (!error)
        error = clx_fill_new_states(session);
    for (size_t i = 0; !error && i < session->model->plan->n_buffers; i++)
        error = reserve_buffer(session, i);
    if (!error && device->about.cuts_loops_short)
        error = clx_fault_word_reserve(device, &session->fault);
    if (!error && session->form->only_launches)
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
    clonx_error *error = clx_memory_write(session->queue.side, &session->fault, &zero, sizeof zero);
    session->fault_is_clear = !error;
    return error;
}

static clonx_error *step_through(clonx_session *session)
{
    clonx_error *error = clx_run_steps(session);
    if (!error)
        error = clx_shape_outputs(session);
    if (!error)
        error = check_outputs_fit(session);
    if (!error)
        error = clx_deliver_outputs(session);
    /* A buffer that failed to grow may be left with no memory. */
    session->is_bound = !error;
    return error;
}

static clonx_error *prepare_run(clonx_session *session)
{
    session->has_outputs = false;
    session->is_predicted = false;
    clonx_error *error = session->has_mappings ? clx_end_mappings(session) : NULL;
    if (!error && !session->is_bound)
        error = bind_shapes(session);
    return error ? error : clear_fault(session);
}

static clonx_error *enqueue_steps(clonx_session *session, cl_event after, cl_event *done)
{
    session->running = session->model;
    session->runs_started++;
    session->watch.run++;
    session->watch.unflushed = 0;
    session->launch_count = 0;
    if (session->form->profile)
        clx_profile_clear(session->form->profile, session->model->plan->n_run);
    clonx_error *error = clx_queue_begin_run(&session->queue, after);
    if (!error)
        error =
            session->form->only_launches ? clx_enqueue_launches(session) : step_through(session);
    if (!error)
        error = clx_stage_outputs(session);
    if (!error && !session->may_block)
        error = clx_queue_end_run(&session->queue, done);
    if (!error) {
        clx_advance_states(session);
        session->has_outputs = true;
    }
    return error;
}

/* What was enqueued ends first, so that it cannot fail a later run. Returns whether this one may be
 * tried again, as a kernel now has a smaller form or the session has another plan. */
static bool recover(clonx_session *session, const clonx_error *cause)
{
    clonx_error *error = clonx_wait(session, -1);
    const bool blames_plan = !error && session->plan_has_failed;
    bool has_moved = blames_plan && clx_shrink_culprit(&session->watch, cause);
    if (has_moved) {
        session->is_bound = false;
    } else if (blames_plan && clx_fall_back(session->model->first, cause)) {
        error = clx_follow_latest_plan(session);
        has_moved = !error;
    }
    clonx_error_free(error);
    return has_moved;
}

/* The same after a wait has told of a launch that failed on the device. */
static bool recover_from_launch(clonx_session *session)
{
    const clonx_error *cause = session->watch.failure;
    if (!cause || session->runs_started > 0)
        return false;
    session->plan_has_failed = clonx_error_code(cause) != CLONX_NO_MEMORY;
    const bool has_moved = recover(session, cause);
    clx_watch_clear(&session->watch);
    return has_moved;
}

struct run_request {
    uint64_t number; /* in the sequence of random draws */
    cl_event after;
    cl_event *done;
    bool has_started; /* something may have been enqueued for it */
};

/* Each form numbers its faults itself, so the runs of two forms do not share a wait. */
static clonx_error *enqueue_in_form(clonx_session *session, void *context)
{
    struct run_request *request = context;
    if (session->draws)
        clx_set_run(&session->form->calculator, session->seed, request->number);
    clonx_error *error = prepare_run(session);
    if (!error && session->running != session->model)
        error = clonx_wait(session, -1);
    if (error)
        return error;
    request->has_started = true;
    error = enqueue_steps(session, request->after, request->done);
    clonx_error *earlier = session->misfit == CLX_FITS ? NULL : clonx_wait(session, -1);
    if (!earlier)
        return error;
    session->misfit = CLX_FITS;
    clonx_error_free(error);
    return earlier;
}

static clonx_error *enqueue_run(clonx_session *session, cl_event after, cl_event *done)
{
    atomic_store(&session->is_cancelled, false);
    (void)recover_from_launch(session);
    const uint64_t run = session->next_run++;
    for (;;) {
        struct run_request request = {run, after, done, false};
        session->plan_has_failed = false;
        clonx_error *error = clx_try_forms(session, enqueue_in_form, &request);
        if (!error || !(request.has_started || session->plan_has_failed) ||
            !recover(session, error))
            return error;
        clonx_error_free(error);
    }
}

/* The abandoned run leaves its counters anyhow, so the next makes new ones. */
static clonx_error *change_to_tickets(clonx_session *session)
{
    clonx_model *model = session->model->first;
    atomic_store(&model->needs_tickets, true);
    for (size_t f = 0; f < model->form_count; f++)
        for (size_t i = 0; i < model->forms[f]->plan->n_buffers; i++)
            if (model->forms[f]->plan->buffers[i]->kind == BUNDLE__BUFFER_KIND__BUFFER_COUNTER)
                clx_memory_release(&session->forms[f].arenas[i]);
    session->is_bound = false;
    session->was_out_of_order = true;
    return clx_error(CLONX_DRIVER, "the device started work-groups out of order; later runs allow "
                                   "for that, so run again");
}

/* The queue is in order, so the blocking read is also the wait. */
clonx_error *clx_read_fault(clonx_session *session, cl_command_queue queue)
{
    if (!session->fault.handle) {
        const cl_int status = clFinish(queue);
        return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clFinish");
    }
    const Bundle__Manifest *manifest = session->running->bundle.manifest;
    cl_int fault = 0;
    clonx_error *error = clx_fault_word_read(&session->queue, queue, &session->fault, &fault);
    if (error || fault == 0)
        return error;
    if (fault == INT32_MAX)
        return change_to_tickets(session);
    if (fault < 0)
        return clx_loop_guard_error(session->running, fault);
    if ((size_t)fault > manifest->n_faults)
        return clx_invalid_bundle("a kernel reported a fault that has no message");
    const char *message = manifest->faults[fault - 1];
    if ((size_t)fault <= manifest->n_fault_options && manifest->fault_options[fault - 1][0])
        return clx_recompile_error(manifest->fault_options[fault - 1], "%s", message);
    return clx_error(CLONX_BAD_DATA, "%s", message);
}

clonx_error *clonx_wait(clonx_session *session, int64_t timeout_ns)
{
    if (!session)
        return clx_null_argument(__func__);
    if (session->runs_started == 0)
        return NULL;
    struct clx_queue *queue = &session->queue;
    const bool knows_end = queue->end || timeout_ns >= 0;
    clonx_error *error = knows_end ? clx_queue_await_end(queue, timeout_ns) : NULL;
    if (clonx_error_code(error) == CLONX_TIMEOUT)
        return error;
    if (!error)
        error = clx_read_fault(session, knows_end ? queue->side : queue->handle);
    error = clx_add_note(&session->opened->device->about, clx_watch_check(&session->watch, error));
    if (error) {
        session->has_outputs = false;
        session->fault_is_clear = false;
    }
    clx_settle_states(session, !error);
    session->runs_started = 0;
    return error;
}

clonx_error *clonx_enqueue(clonx_session *session, void *after, void **done)
{
    if (done)
        *done = NULL;
    if (!session)
        return clx_null_argument(__func__);
    cl_event event = NULL;
    session->may_block = false;
    clonx_error *error = enqueue_run(session, after, done ? &event : NULL);
    if (done)
        *done = event;
    return error;
}

clonx_error *clonx_run(clonx_session *session)
{
    if (!session)
        return clx_null_argument(__func__);
    session->may_block = true;
    const bool is_alone = session->runs_started == 0; /* or else an earlier run may have failed */
    const bool was_in_order = !session->was_out_of_order;
    clonx_error *error = enqueue_run(session, NULL, NULL);
    if (!error)
        error = clonx_wait(session, -1);
    const bool now_has_tickets = was_in_order && session->was_out_of_order;
    if (!error || !is_alone || !(now_has_tickets || recover_from_launch(session)))
        return error;
    clonx_error_free(error);
    session->next_run--;
    return clonx_run(session);
}

void clonx_cancel(clonx_session *session)
{
    if (session)
        atomic_store(&session->is_cancelled, true);
}
