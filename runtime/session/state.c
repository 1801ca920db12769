/* States are outputs that become the next run's inputs, such as a KV cache. A state advances as
 * soon as its run is enqueued, and is rolled back if the wait finds that the run failed. */
#include "runtime/session/session.h"
#include "runtime/support/abi.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static size_t state_count(const clonx_session *session)
{
    return session->model->bundle.manifest->n_states;
}

static const Bundle__State *state_rules(const clonx_session *session, size_t state)
{
    return session->model->bundle.manifest->states[state];
}

static struct clx_port *state_port(const clonx_session *session, int32_t kind, size_t state)
{
    return &session->ports[kind][clx_state_port(session->model->bundle.manifest, kind, state)];
}

struct clx_port *clx_state_input(const clonx_session *session, size_t state)
{
    return state_port(session, CLONX_INPUT, state);
}

bool clx_is_appended(const clonx_model *model, size_t buffer)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    const Bundle__Buffer *output = model->plan->buffers[buffer];
    const size_t first = clx_state_port(manifest, CLONX_OUTPUT, 0);
    return output->kind == BUNDLE__BUFFER_KIND__BUFFER_OUTPUT && output->index >= first &&
           manifest->states[output->index - first]->appends;
}

static clonx_error *lost(const struct clx_port *input)
{
    return clx_error(CLONX_INVALID,
                     "state '%s' was lost when one of several runs failed; reset it or set it",
                     input->tensor.name);
}

clonx_error *clx_start_state(clonx_session *session, size_t state)
{
    const Bundle__State *rules = state_rules(session, state);
    struct clx_port *input = clx_state_input(session, state);
    if (input->is_lost)
        return lost(input);
    if (rules->must_be_set)
        return clx_error(CLONX_INVALID,
                         "no input decides the shape of state '%s'; set it before the first run, "
                         "or compile the model with `shape`",
                         input->tensor.name);
    for (size_t axis = 0; axis < rules->n_start_dims; axis++)
        input->dims[axis] = session->form->calculator.values[rules->start_dims[axis]].integer;
    clx_set_dims(input, input->dims);
    return NULL;
}

static clonx_error *upload(clonx_session *session, struct clx_memory *memory, const void *host,
                           uint64_t bytes)
{
    clonx_error *error = clx_memory_reserve(session->model->device, memory, bytes);
    return error ? error : clx_memory_write(session->queue.side, memory, host, bytes);
}

/* No run is under way while a state is not set. */
clonx_error *clx_fill_new_states(clonx_session *session)
{
    for (size_t i = 0; i < state_count(session); i++) {
        struct clx_port *input = clx_state_input(session, i);
        if (input->is_set)
            continue;
        clonx_error *error = clx_memory_zero(session->model->device, session->queue.side,
                                             &input->memory, input->tensor.bytes);
        if (error)
            return error;
    }
    return NULL;
}

/* A cache starts with room for its typical length, and grows in steps from there. */
clonx_error *clx_reserve_state(clonx_session *session, size_t buffer, uint64_t bytes)
{
    const clonx_model *model = session->model;
    const bool appends = clx_is_appended(model, buffer);
    const uint64_t typical =
        (uint64_t)model->bundle.typical[model->plan->buffers[buffer]->bytes].integer;
    if (appends && typical > bytes && typical <= model->device->about.max_allocation)
        bytes = typical;
    return clx_memory_grow(model->device, session->queue.handle, session->form->memories[buffer],
                           bytes, appends);
}

static void swap_buffers(clonx_session *session, size_t state)
{
    clx_memory_swap(&clx_state_input(session, state)->memory,
                    &state_port(session, CLONX_OUTPUT, state)->memory);
}

void clx_advance_states(clonx_session *session)
{
    for (size_t i = 0; i < state_count(session); i++) {
        struct clx_port *input = clx_state_input(session, i);
        clx_set_dims(input, state_port(session, CLONX_OUTPUT, i)->dims);
        input->is_set = true;
        if (!state_rules(session, i)->appends)
            swap_buffers(session, i);
        session->has_advanced = true;
        session->is_bound = false;
    }
}

static void keep(struct clx_port *input)
{
    memcpy(input->settled_dims, input->dims, (size_t)input->tensor.rank * sizeof *input->dims);
    input->was_set = input->is_set;
}

/* A second run writes over the buffer that a replaced state started from. */
static void undo(clonx_session *session, size_t state)
{
    struct clx_port *input = clx_state_input(session, state);
    if (!state_rules(session, state)->appends) {
        swap_buffers(session, state);
        input->is_lost = input->was_set && session->runs_started > 1;
    }
    clx_set_dims(input, input->settled_dims);
    input->is_set = input->was_set && !input->is_lost;
    session->is_bound = false;
}

void clx_settle_states(clonx_session *session, bool succeeded)
{
    for (size_t i = 0; session->has_advanced && i < state_count(session); i++) {
        if (!succeeded)
            undo(session, i);
        keep(clx_state_input(session, i));
    }
    session->has_advanced = false;
}

/* For a change by the caller, while no run is under way. */
static void declare(clonx_session *session, struct clx_port *input, bool is_set)
{
    input->is_set = is_set;
    input->is_lost = false;
    keep(input);
    session->is_bound = false;
}

clonx_error *clonx_reset(clonx_session *session)
{
    if (!session)
        return clx_null_argument(__func__);
    clonx_error *error = clonx_wait(session, -1);
    for (size_t i = 0; i < state_count(session); i++)
        declare(session, clx_state_input(session, i), false);
    return error;
}

static clonx_error *check_rewind(const clonx_session *session, size_t state, int64_t length)
{
    const Bundle__State *rules = state_rules(session, state);
    const struct clx_port *input = clx_state_input(session, state);
    if (!rules->appends)
        return clx_error(CLONX_INVALID,
                         "state '%s' is replaced in each run, so it has no past to go back to; "
                         "reset it, or set it to what clonx_read_state gave earlier",
                         input->tensor.name);
    const int64_t present = input->is_set ? input->dims[rules->axis] : 0;
    if (length >= 0 && length <= present)
        return NULL;
    return clx_error(CLONX_INVALID,
                     "state '%s' cannot be rewound to length %" PRId64
                     "; give one from 0 to its present %" PRId64,
                     input->tensor.name, length, present);
}

clonx_error *clonx_rewind(clonx_session *session, int64_t length)
{
    if (!session)
        return clx_null_argument(__func__);
    if (state_count(session) == 0)
        return clx_error(CLONX_INVALID, "the model has no state; compile it with `state`");
    clonx_error *error = clonx_wait(session, -1);
    for (size_t i = 0; !error && i < state_count(session); i++)
        error = check_rewind(session, i, length);
    for (size_t i = 0; !error && i < state_count(session); i++) {
        struct clx_port *input = clx_state_input(session, i);
        input->dims[state_rules(session, i)->axis] = length;
        clx_set_dims(input, input->dims);
        declare(session, input, input->is_set);
    }
    return error;
}

/* Between the model's order of axes and the stored one, where a growing axis comes first. */
static void reorder(const Bundle__State *rules, const clonx_tensor *tensor, const void *from,
                    void *to, bool to_stored)
{
    if (tensor->bytes == 0 || !to)
        return;
    const size_t length = rules->appends ? (size_t)tensor->dims[rules->axis] : 1;
    size_t rows = 1;
    for (size_t axis = 0; rules->appends && axis < rules->axis; axis++)
        rows *= (size_t)tensor->dims[axis];
    const size_t run = (size_t)tensor->bytes / rows / length;
    for (size_t row = 0; row < rows; row++) {
        for (size_t at = 0; at < length; at++) {
            const size_t own = (row * length + at) * run;
            const size_t stored = (at * rows + row) * run;
            memcpy((char *)to + (to_stored ? stored : own),
                   (const char *)from + (to_stored ? own : stored), run);
        }
    }
}

/* In a new buffer, so that a failure leaves the state as it was. */
static clonx_error *replace(clonx_session *session, size_t state, const clonx_tensor *given)
{
    clonx_error *error = clx_check_allocation(session->model->device, given->bytes);
    if (error)
        return error;
    void *stored = malloc((size_t)given->bytes + 1);
    if (!stored)
        return clx_out_of_memory();
    reorder(state_rules(session, state), given, given->host, stored, true);
    struct clx_memory memory = {0};
    error = upload(session, &memory, stored, given->bytes);
    if (!error) {
        struct clx_port *input = clx_state_input(session, state);
        clx_memory_swap(&input->memory, &memory);
        clx_set_dims(input, given->dims);
        declare(session, input, true);
    }
    clx_memory_release(&memory);
    free(stored);
    return error;
}

clonx_error *clonx_set_state(clonx_session *session, int32_t index, const clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_tensor given;
    clonx_error *error = clx_check_port(session->model, CLONX_STATE, index);
    if (!error)
        error = clx_import_struct(&given, sizeof given, tensor);
    if (!error)
        error = clonx_wait(session, -1);
    if (error)
        return error;
    const size_t state = (size_t)index;
    const size_t input = clx_state_port(session->model->bundle.manifest, CLONX_INPUT, state);
    const char *name = clx_state_input(session, state)->tensor.name;
    error = clx_check_shape(session->model, input, &given);
    if (error)
        return error;
    if (given.mem || (given.bytes > 0 && !given.host))
        return clx_error(CLONX_INVALID, "state '%s' takes its data from `host`; set only that",
                         name);
    error = replace(session, state, &given);
    return error ? clx_error_wrap(error, "state '%s'", name) : NULL;
}

static clonx_error *await_state(clonx_session *session, int32_t index)
{
    clonx_error *error = clx_check_port(session->model, CLONX_STATE, index);
    if (!error)
        error = clonx_wait(session, -1);
    if (error)
        return error;
    const struct clx_port *input = clx_state_input(session, (size_t)index);
    if (input->is_lost)
        return lost(input);
    if (input->is_set)
        return NULL;
    return clx_error(CLONX_INVALID, "state '%s' has no shape yet; run the model or set it first",
                     input->tensor.name);
}

clonx_error *clonx_state_shape(clonx_session *session, int32_t index, clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_error *error = await_state(session, index);
    if (error)
        return error;
    return clx_export_struct(tensor, &clx_state_input(session, (size_t)index)->tensor,
                             sizeof *tensor);
}

clonx_error *clonx_read_state(clonx_session *session, int32_t index, void *host, uint64_t capacity)
{
    if (!session || (!host && capacity > 0))
        return clx_null_argument(__func__);
    clonx_error *error = await_state(session, index);
    if (error)
        return error;
    const struct clx_port *input = clx_state_input(session, (size_t)index);
    error = clx_check_capacity(input, "state", capacity);
    if (error)
        return error;
    void *stored = malloc((size_t)input->tensor.bytes + 1);
    if (!stored)
        return clx_out_of_memory();
    error = clx_memory_read(session->queue.side, &input->memory, 0, stored, input->tensor.bytes);
    if (!error)
        reorder(state_rules(session, (size_t)index), &input->tensor, stored, host, false);
    free(stored);
    return error;
}
