/* Runs the steps of a plan. Only a read waits for the device. */
#include "runtime/bundle/validate.h"
#include "runtime/session/session.h"
#include "runtime/support/os.h"

#include <inttypes.h>

/* Some drivers start nothing before a flush, and every queued launch takes memory on the host. */
enum {
    LAUNCHES_BETWEEN_FLUSHES = 256,
    MOST_QUEUED_LAUNCHES = 32768
};

enum {
    VALUES_PER_READ = 16,
    OPERATIONS_PER_BYTE = 8 /* that a CPU does in the time that it takes to move one */
};

/* Counts of launches, as they were when each last happened. */
struct runner {
    clonx_session *session;
    int64_t flushed_at;
    int64_t waited_at;
};

static clonx_error *run_range(struct runner *r, size_t first, size_t end);

static clonx_error *check_not_cancelled(const clonx_session *session)
{
    if (!atomic_load_explicit(&session->is_cancelled, memory_order_relaxed))
        return NULL;
    return clx_error(CLONX_CANCELLED, "the run was cancelled");
}

/* Passes on the result of building or launching a kernel. */
static clonx_error *blame_plan(clonx_session *session, clonx_error *error)
{
    session->plan_has_failed = error && clonx_error_code(error) != CLONX_NO_MEMORY;
    return error;
}

/* Anything else that uses the queue, or frees a buffer, must come after this. */
static clonx_error *flush_relay(clonx_session *session, cl_event *event)
{
    clonx_error *error = clx_relay_flush(&session->relay, session->queue.handle, event);
    return error ? blame_plan(session, error) : NULL;
}

static clonx_error *add_to_relay(clonx_session *session, struct clx_launch *launch, cl_event *event)
{
    struct clx_form_tables *form = session->form;
    const double flops = (double)clx_calculate(&form->calculator, launch->step->flops);
    const double bytes = (double)clx_calculate(&form->calculator, launch->step->bytes_moved);
    clonx_error *error =
        clx_relay_add(&session->relay, session->queue.handle, launch, form->memories,
                      &session->watch, flops + OPERATIONS_PER_BYTE * bytes);
    return error || !event ? error : flush_relay(session, event);
}

static clonx_error *hand_over(clonx_session *session, struct clx_launch *launch, size_t first,
                              cl_event *event)
{
    if (launch->is_dispatched)
        return add_to_relay(session, launch, event);
    clonx_error *error = flush_relay(session, NULL);
    return error ? error
                 : clx_launch_enqueue(launch, first, session->queue.handle, &session->watch, event);
}

static clonx_error *end_batch(clonx_session *session)
{
    clonx_error *error = flush_relay(session, NULL);
    return error ? error : clx_queue_end_batch(&session->queue, session->may_block);
}

static clonx_error *enqueue_piece(clonx_session *session, size_t index, size_t first)
{
    clonx_error *error = check_not_cancelled(session);
    if (error)
        return error;
    cl_event event = NULL;
    const int64_t enqueued_at = session->form->profile ? clx_nanoseconds() : 0;
    error = hand_over(session, &session->form->launches[index], first,
                      session->form->profile ? &event : NULL);
    if (error)
        return blame_plan(session, error);
    session->launch_count++;
    if (session->form->profile)
        error = clx_profile_add(session, index, first == 0, event, enqueued_at);
    if (!error && session->flush_every &&
        (uint64_t)session->launch_count % session->flush_every == 0)
        error = end_batch(session);
    return error;
}

static clonx_error *enqueue_launch(clonx_session *session, size_t index)
{
    const struct clx_launch *launch = &session->form->launches[index];
    clonx_error *error = NULL;
    for (size_t first = 0; !error && first < launch->global_size; first += launch->piece_size)
        error = enqueue_piece(session, index, first);
    return error;
}

static void calculate_operands(clonx_session *session, const Bundle__Step *step)
{
    struct clx_calculator *calculator = &session->form->calculator;
    for (size_t i = 0; i < step->n_arguments; i++)
        if (step->arguments[i]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_INT ||
            step->arguments[i]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_LONG)
            (void)clx_calculate(calculator, step->arguments[i]->index);
    if (session->model->device->about.has_watchdog) {
        (void)clx_calculate(calculator, step->flops);
        (void)clx_calculate(calculator, step->bytes_moved);
    }
}

/* Another session may replace the kernel meanwhile, so its substitutes do not ask again. */
clonx_error *clx_bind_step(clonx_session *session, size_t index)
{
    const Bundle__Step *step = session->model->plan->run[index];
    struct clx_kernels *kernels = &session->model->kernels;
    struct clx_calculator *calculator = &session->form->calculator;
    struct clx_launch *launch = &session->form->launches[index];
    launch->global_size = 0;
    if (step->is_substitute && !session->is_replacing)
        return NULL;
    const int64_t items = clx_calculate(calculator, clx_items_formula(step));
    clonx_error *error = NULL;
    if (!launch->step && items != 0)
        error = blame_plan(session, clx_kernels_provide(kernels, index, calculator->values));
    if (!step->is_substitute)
        session->is_replacing = items != 0 && clx_is_replaced(kernels, step->kernel);
    if (error || items == 0 || (session->is_replacing && !step->is_substitute))
        return error;
    calculate_operands(session, step);
    return clx_launch_bind(launch, session->model, step, items, calculator->values,
                           session->form->memories);
}

static clonx_error *bind_and_launch(clonx_session *session, size_t index)
{
    clonx_error *error = clx_bind_step(session, index);
    return error ? error : enqueue_launch(session, index);
}

static clonx_error *name_node(clonx_error *error, const Bundle__Step *step)
{
    return error && step->n_origins > 0 ? clx_error_wrap(error, "%s", step->origins[0]) : error;
}

static clonx_error *set_variable(clonx_session *session, uint32_t variable, int64_t value)
{
    const Bundle__Symbol *range = session->model->bundle.manifest->variables[variable];
    if (value < range->min || value > range->max)
        return clx_error(CLONX_BAD_DATA,
                         "%s comes to %" PRId64 " and must be from %" PRId64 " to %" PRId64
                         "; check the inputs' values",
                         range->name, value, range->min, range->max);
    clx_set_variable(&session->form->calculator, variable, value);
    return NULL;
}

static clonx_error *set_variables(clonx_session *session, const Bundle__Step *step)
{
    for (size_t i = 0; i < step->n_values; i++)
        (void)clx_calculate(&session->form->calculator, step->values[i]);
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < step->n_values; i++)
        error = set_variable(session, step->variables[i],
                             session->form->calculator.values[step->values[i]].integer);
    return error;
}

static clonx_error *read_variables(struct runner *r, const Bundle__Step *step)
{
    clonx_session *session = r->session;
    const struct clx_memory *source = session->form->memories[step->source];
    int64_t values[VALUES_PER_READ];
    if (step->n_variables > source->bytes / sizeof *values)
        return clx_invalid_bundle("a step reads beyond its buffer");
    r->flushed_at = r->waited_at = session->launch_count;
    clonx_error *error = flush_relay(session, NULL);
    /* After a fault the numbers mean nothing, and might ask for any amount of memory or time. */
    if (!error && session->fault.handle)
        error = clx_read_fault(session, session->queue.handle);
    error = clx_watch_check(&session->watch, error);
    for (size_t first = 0; !error && first < step->n_variables; first += VALUES_PER_READ) {
        const size_t left = step->n_variables - first;
        const size_t count = left < VALUES_PER_READ ? left : VALUES_PER_READ;
        error = clx_memory_read(session->queue.handle, source, first * sizeof *values, values,
                                count * sizeof *values);
        for (size_t i = 0; !error && i < count; i++)
            error = name_node(set_variable(session, step->variables[first + i], values[i]), step);
    }
    return error;
}

static clonx_error *failed_check(const clonx_session *session, const Bundle__Step *step)
{
    if (session->model->bundle.follows_variables[step->formula])
        return clx_error(CLONX_BAD_DATA, "%s; check the inputs' values and shapes", step->message);
    return clx_failed_requirement(session, step->message);
}

static clonx_error *pace_loop(struct runner *r)
{
    const int64_t count = r->session->launch_count;
    if (count - r->waited_at >= MOST_QUEUED_LAUNCHES) {
        r->flushed_at = r->waited_at = count;
        return clx_read_fault(r->session, r->session->queue.handle);
    }
    if (count - r->flushed_at < LAUNCHES_BETWEEN_FLUSHES)
        return NULL;
    r->flushed_at = count;
    return clx_queue_flush(&r->session->queue);
}

static clonx_error *run_loop(struct runner *r, size_t index)
{
    const Bundle__Step *step = r->session->model->plan->run[index];
    clonx_error *error = NULL;
    while (!error && clx_calculate(&r->session->form->calculator, step->formula)) {
        error = run_range(r, index + 1, index + 1 + step->length);
        if (!error)
            error = check_not_cancelled(r->session);
        if (!error)
            error = pace_loop(r);
    }
    return error;
}

static clonx_error *grow_buffer(clonx_session *session, uint32_t buffer, int64_t bytes, bool keeps)
{
    if (bytes < 0)
        return clx_error(CLONX_BAD_DATA,
                         "a tensor's size comes out negative; check the inputs' values and shapes");
    struct clx_memory *memory = session->form->memories[buffer];
    clonx_error *error = (uint64_t)bytes > memory->bytes ? flush_relay(session, NULL) : NULL;
    return error
               ? error
               : clx_memory_grow(session->model->device, session->queue.handle, memory,
                                 (uint64_t)bytes, keeps || clx_is_appended(session->model, buffer));
}

/* Each buffer must still have the size that the plan gives it, whatever memory it now holds. */
static clonx_error *move_buffer(clonx_session *session, const Bundle__Step *step)
{
    Bundle__Buffer *const *buffers = session->model->plan->buffers;
    const union clx_value *values = session->form->calculator.values;
    clx_memory_swap(session->form->memories[step->target], session->form->memories[step->source]);
    clonx_error *error =
        grow_buffer(session, step->target, values[buffers[step->target]->bytes].integer, true);
    if (error)
        return error;
    return grow_buffer(session, step->source, values[buffers[step->source]->bytes].integer, false);
}

static clonx_error *run_step(struct runner *r, size_t index)
{
    clonx_session *session = r->session;
    const Bundle__Step *step = session->model->plan->run[index];
    struct clx_calculator *calculator = &session->form->calculator;
    switch (step->kind) {
    case BUNDLE__STEP_KIND__STEP_LAUNCH:
        return bind_and_launch(session, index);
    case BUNDLE__STEP_KIND__STEP_READ:
        return read_variables(r, step);
    case BUNDLE__STEP_KIND__STEP_SET:
        return name_node(set_variables(session, step), step);
    case BUNDLE__STEP_KIND__STEP_CHECK:
        return clx_calculate(calculator, step->formula)
                   ? NULL
                   : clx_misfit(session, step->guard, step->message,
                                name_node(failed_check(session, step), step));
    case BUNDLE__STEP_KIND__STEP_IF:
        return clx_calculate(calculator, step->formula)
                   ? run_range(r, index + 1, index + 1 + step->length)
                   : NULL;
    case BUNDLE__STEP_KIND__STEP_WHILE:
        return run_loop(r, index);
    case BUNDLE__STEP_KIND__STEP_MOVE:
        return name_node(move_buffer(session, step), step);
    default:
        return name_node(grow_buffer(session, step->target,
                                     clx_calculate(calculator, step->formula),
                                     step->kind == BUNDLE__STEP_KIND__STEP_EXTEND),
                         step);
    }
}

static clonx_error *run_range(struct runner *r, size_t first, size_t end)
{
    Bundle__Step *const *steps = r->session->model->plan->run;
    clonx_error *error = NULL;
    for (size_t i = first; !error && i < end; i += 1 + (size_t)steps[i]->length)
        error = run_step(r, i);
    return error;
}

/* The launches before a step that failed still run, since a fault in them is the cause. */
static clonx_error *end_steps(clonx_session *session, clonx_error *error)
{
    clonx_error *later = flush_relay(session, NULL);
    if (error)
        clonx_error_free(later);
    return error ? error : later;
}

clonx_error *clx_run_steps(clonx_session *session)
{
    struct runner runner = {.session = session};
    return end_steps(session, run_range(&runner, 0, session->model->plan->n_run));
}

bool clx_binds_every_run(const clonx_session *session)
{
    return session->draws || session->model->bundle.manifest->n_states > 0;
}

clonx_error *clx_enqueue_launches(clonx_session *session)
{
    const bool binds = clx_binds_every_run(session);
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < session->model->plan->n_run; i++)
        error = binds ? bind_and_launch(session, i) : enqueue_launch(session, i);
    return end_steps(session, error);
}
