/* A session's inputs and outputs: copied, mapped, or in the application's buffers. */
#include "runtime/device/loader.h"
#include "runtime/session/session.h"
#include "runtime/support/abi.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_STAGED_INPUT = 1 << 16, /* in bytes */
    MOST_STAGED_OUTPUT = 1 << 20 /* as large as a language model's logits */
};

void clx_set_dims(struct clx_port *port, const int64_t *dims)
{
    for (int32_t axis = 0; axis < port->tensor.rank; axis++)
        port->dims[axis] = dims[axis];
    port->tensor.bytes = clx_tensor_bytes(&port->tensor);
}

static clonx_error *name_port(clonx_error *error, const char *noun, const struct clx_port *port)
{
    return error ? clx_error_wrap(error, "%s '%s'", noun, port->tensor.name) : NULL;
}

static clonx_error *check_room(const struct clx_lent *lent, uint64_t bytes)
{
    if (bytes <= lent->bytes)
        return NULL;
    return clx_error(CLONX_INVALID,
                     "it needs %" PRIu64 " bytes and its buffer has %" PRIu64 "; give a larger one",
                     bytes, lent->bytes);
}

/* Takes over `lent`, which may be none. Unless kernels use it, the port has memory of its own. */
static void change_buffer(clonx_session *session, struct clx_port *port, struct clx_lent lent,
                          bool is_used_by_kernels)
{
    if (lent.handle == port->lent.handle) {
        clx_lent_release(&lent);
        return;
    }
    clx_memory_release(&port->memory);
    clx_lent_release(&port->lent);
    port->lent = lent;
    port->is_set = false;
    session->is_bound = false;
    if (lent.handle && is_used_by_kernels) {
        (void)clRetainMemObject(lent.handle);
        port->memory.handle = lent.handle;
        port->memory.bytes = lent.bytes;
        port->memory.generation++;
    }
}

static clonx_error *check_input(const clonx_session *session, int32_t index,
                                const clonx_tensor *theirs, clonx_tensor *given)
{
    clonx_error *error = clx_check_port(session->model, CLONX_INPUT, index);
    if (!error)
        error = clx_import_struct(given, sizeof *given, theirs);
    return error ? error : clx_check_shape(session->model, (size_t)index, given);
}

/* Finds the input a place, and leaves its contents to the caller. What can be refused is checked
 * first, so that the input before it stays. */
static clonx_error *place_input(clonx_session *session, struct clx_port *input,
                                const clonx_tensor *given)
{
    const clonx_device *device = session->model->device;
    struct clx_lent lent = {0};
    clonx_error *error = given->mem ? clx_lent_take(&lent, device, given->mem, false)
                                    : clx_check_allocation(device, given->bytes);
    if (!error && given->mem)
        error = check_room(&lent, given->bytes);
    if (error) {
        clx_lent_release(&lent);
        return error;
    }
    error = clx_mapping_end(&input->mapping, session->queue.handle);
    change_buffer(session, input, lent, true);
    session->is_bound = session->is_bound && input->tensor.rank == given->rank;
    input->tensor.rank = given->rank;
    for (int32_t axis = 0; axis < given->rank; axis++)
        session->is_bound = session->is_bound && input->dims[axis] == given->dims[axis];
    clx_set_dims(input, given->dims);
    if (!error)
        error = clx_memory_grow(device, session->queue.handle, &input->memory, given->bytes, false);
    input->is_set = !error;
    session->is_bound = session->is_bound && !error;
    return error;
}

/* After an attempt to give a placed input its contents. */
static clonx_error *unset_on_error(clonx_session *session, struct clx_port *input,
                                   clonx_error *error)
{
    if (error) {
        input->is_set = false;
        session->is_bound = false;
    }
    return name_port(error, "input", input);
}

static bool is_worth_staging(const struct clx_port *port, uint64_t most)
{
    return port->was_copied && port->tensor.bytes > 0 && port->tensor.bytes <= most;
}

/* A copy behind a run may fail with that run, which only a copy that waits would tell. */
static clonx_error *copy_input(clonx_session *session, struct clx_port *input, const void *host)
{
    const bool stages = is_worth_staging(input, MOST_STAGED_INPUT) && session->runs_started == 0;
    input->was_copied = true;
    return stages
               ? clx_mapping_upload(&input->staging, session->model->device, session->queue.handle,
                                    &input->memory, host, input->tensor.bytes)
               : clx_memory_write(session->queue.handle, &input->memory, host, input->tensor.bytes);
}

clonx_error *clonx_set_input(clonx_session *session, int32_t index, const clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_tensor given;
    clonx_error *error = check_input(session, index, tensor, &given);
    if (error)
        return error;
    struct clx_port *input = &session->ports[CLONX_INPUT][index];
    if (given.host ? given.mem != NULL : !given.mem && given.bytes > 0)
        return clx_error(CLONX_INVALID, "input '%s' has %s; set one of `host` and `mem`",
                         input->tensor.name, given.host ? "its data twice" : "no data");
    error = place_input(session, input, &given);
    if (error || given.mem)
        return name_port(error, "input", input);
    return unset_on_error(session, input, copy_input(session, input, given.host));
}

static clonx_error *map_port(clonx_session *session, struct clx_port *port, bool is_written)
{
    session->has_mappings = true;
    return clx_mapping_begin(&port->mapping, session->model->device, session->queue.handle,
                             &port->memory, port->tensor.bytes, is_written);
}

clonx_error *clonx_map_input(clonx_session *session, int32_t index, const clonx_tensor *shape,
                             void **host)
{
    if (host)
        *host = NULL;
    if (!session || !shape || !host)
        return clx_null_argument(__func__);
    clonx_tensor given;
    clonx_error *error = check_input(session, index, shape, &given);
    if (error)
        return error;
    struct clx_port *input = &session->ports[CLONX_INPUT][index];
    if (given.host || given.mem)
        return clx_error(CLONX_INVALID,
                         "input '%s' has its data already; give it to clonx_set_input, or leave "
                         "`host` and `mem` NULL",
                         input->tensor.name);
    error = place_input(session, input, &given);
    if (error)
        return name_port(error, "input", input);
    error = map_port(session, input, true);
    *host = error ? NULL : input->mapping.host;
    return unset_on_error(session, input, error);
}

clonx_error *clx_end_mappings(clonx_session *session)
{
    for (int32_t kind = CLONX_INPUT; kind <= CLONX_OUTPUT; kind++) {
        for (int32_t i = 0; i < clonx_model_count(session->model, kind); i++) {
            struct clx_port *port = &session->ports[kind][i];
            clonx_error *error = clx_mapping_end(&port->mapping, session->queue.handle);
            if (error)
                return kind == CLONX_INPUT ? unset_on_error(session, port, error) : error;
        }
    }
    session->has_mappings = false;
    return NULL;
}

static bool is_output_buffer(const Bundle__Plan *plan, uint32_t buffer, int32_t output)
{
    return plan->buffers[buffer]->kind == BUNDLE__BUFFER_KIND__BUFFER_OUTPUT &&
           plan->buffers[buffer]->index == (uint32_t)output;
}

static bool changes_memory_in_mid_run(const Bundle__Plan *plan, int32_t output)
{
    for (size_t i = 0; i < plan->n_run; i++) {
        const Bundle__Step *step = plan->run[i];
        const bool moves = step->kind == BUNDLE__STEP_KIND__STEP_MOVE;
        const bool grows = step->kind == BUNDLE__STEP_KIND__STEP_RESERVE ||
                           step->kind == BUNDLE__STEP_KIND__STEP_EXTEND;
        if (((moves || grows) && is_output_buffer(plan, step->target, output)) ||
            (moves && is_output_buffer(plan, step->source, output)))
            return true;
    }
    return false;
}

static bool may_compute_in_place(const clonx_session *session, int32_t output)
{
    const clonx_model *model = session->model->first;
    for (size_t i = 0; i < model->form_count; i++)
        if (changes_memory_in_mid_run(model->forms[i]->plan, output))
            return false;
    return true;
}

void clx_review_outputs(clonx_session *session)
{
    for (int32_t i = 0; i < clonx_model_count(session->model, CLONX_OUTPUT); i++) {
        struct clx_port *output = &session->ports[CLONX_OUTPUT][i];
        if (clx_uses_lent_buffer(output) && !may_compute_in_place(session, i)) {
            clx_memory_release(&output->memory);
            output->is_set = false;
        }
    }
}

clonx_error *clonx_set_output(clonx_session *session, int32_t index, void *mem)
{
    if (!session)
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(session->model, CLONX_OUTPUT, index);
    if (error)
        return error;
    struct clx_port *output = &session->ports[CLONX_OUTPUT][index];
    if (mem == output->lent.handle)
        return NULL;
    struct clx_lent lent = {0};
    error = mem ? clx_lent_take(&lent, session->model->device, mem, true) : NULL;
    if (error)
        return name_port(error, "output", output);
    error = clx_mapping_end(&output->mapping, session->queue.handle);
    change_buffer(session, output, lent, may_compute_in_place(session, index));
    return name_port(error, "output", output);
}

clonx_error *clonx_set_host_output(clonx_session *session, int32_t index, void *host,
                                   uint64_t capacity)
{
    if (!session || !host)
        return clx_null_argument(__func__);
    const clonx_device *device = session->model->device;
    if (device->about.device_class != CLX_CPU)
        return clx_error(CLONX_INVALID, "only a CPU computes in the host's memory; copy the output "
                                        "with clonx_read_output");
    clonx_error *error = clx_check_allocation(device, capacity);
    if (error)
        return error;
    cl_int status = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR,
                                   (size_t)capacity, host, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateBuffer");
    error = clonx_set_output(session, index, buffer);
    (void)clReleaseMemObject(buffer);
    return error;
}

static clonx_error *check_overlap(const clonx_session *session, const struct clx_port *output,
                                  int32_t kind)
{
    for (int32_t i = 0; output->lent.handle && i < clonx_model_count(session->model, kind); i++) {
        const struct clx_port *other = &session->ports[kind][i];
        if (other != output && clx_lent_overlap(&output->lent, &other->lent))
            return clx_error(CLONX_INVALID,
                             "the buffers of output '%s' and %s '%s' overlap; give each output a "
                             "buffer of its own",
                             output->tensor.name, kind == CLONX_INPUT ? "input" : "output",
                             other->tensor.name);
    }
    return NULL;
}

clonx_error *clx_check_overlaps(const clonx_session *session)
{
    clonx_error *error = NULL;
    for (int32_t i = 0; i < clonx_model_count(session->model, CLONX_OUTPUT); i++)
        for (int32_t kind = CLONX_INPUT; !error && kind <= CLONX_OUTPUT; kind++)
            error = check_overlap(session, &session->ports[CLONX_OUTPUT][i], kind);
    return error;
}

clonx_error *clx_reserve_output(clonx_session *session, size_t output, uint64_t bytes)
{
    struct clx_port *port = &session->ports[CLONX_OUTPUT][output];
    port->is_set = true;
    if (clx_uses_lent_buffer(port))
        return name_port(check_room(&port->lent, bytes), "output", port);
    return clx_memory_grow(session->model->device, session->queue.handle, &port->memory, bytes,
                           false);
}

clonx_error *clx_deliver_outputs(clonx_session *session)
{
    for (int32_t i = 0; i < clonx_model_count(session->model, CLONX_OUTPUT); i++) {
        const struct clx_port *port = &session->ports[CLONX_OUTPUT][i];
        if (!port->lent.handle || clx_uses_lent_buffer(port))
            continue;
        clonx_error *error = check_room(&port->lent, port->tensor.bytes);
        if (!error)
            error = clx_memory_copy(session->queue.handle, port->lent.handle, port->memory.handle,
                                    port->tensor.bytes);
        if (error)
            return name_port(error, "output", port);
    }
    return NULL;
}

clonx_error *clx_stage_outputs(clonx_session *session)
{
    clonx_error *error = NULL;
    for (int32_t i = 0; !error && i < clonx_model_count(session->model, CLONX_OUTPUT); i++) {
        struct clx_port *port = &session->ports[CLONX_OUTPUT][i];
        /* Making room in pinned memory waits for the queue. */
        const bool has_room =
            port->staging.mapped && port->tensor.bytes <= port->staging.pinned.bytes;
        port->is_staged = (session->may_block || has_room) &&
                          is_worth_staging(port, MOST_STAGED_OUTPUT) && !port->lent.handle;
        port->was_copied = false;
        if (port->is_staged)
            error = clx_mapping_download(&port->staging, session->model->device,
                                         session->queue.handle, &port->memory, port->tensor.bytes);
    }
    return error;
}

static clonx_error *check_has_outputs(const clonx_session *session)
{
    if (session->has_outputs)
        return NULL;
    return clx_error(CLONX_INVALID, "there are no results, as the last run failed or there was "
                                    "none; call clonx_run first");
}

clonx_error *clx_await_outputs(clonx_session *session)
{
    clonx_error *error = clonx_wait(session, -1);
    return error ? error : check_has_outputs(session);
}

clonx_error *clonx_output_shape(const clonx_session *session, int32_t index, clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(session->model, CLONX_OUTPUT, index);
    if (!error && !session->is_predicted)
        error = check_has_outputs(session);
    if (error)
        return error;
    return clx_export_struct(tensor, &session->ports[CLONX_OUTPUT][index].tensor, sizeof *tensor);
}

static clonx_error *await_output(clonx_session *session, int32_t index)
{
    clonx_error *error = clx_check_port(session->model, CLONX_OUTPUT, index);
    if (!error)
        error = clx_await_outputs(session);
    if (error || session->ports[CLONX_OUTPUT][index].is_set)
        return error;
    return clx_error(CLONX_INVALID,
                     "output '%s' has had another buffer since the last run; read "
                     "it before clonx_set_output",
                     session->ports[CLONX_OUTPUT][index].tensor.name);
}

clonx_error *clx_check_capacity(const struct clx_port *port, const char *noun, uint64_t capacity)
{
    if (capacity >= port->tensor.bytes)
        return NULL;
    return clx_error(CLONX_INVALID,
                     "%s '%s' has %" PRIu64 " bytes and there is room for %" PRIu64
                     "; ask clonx_%s_shape for its size",
                     noun, port->tensor.name, port->tensor.bytes, capacity, noun);
}

clonx_error *clonx_read_output(clonx_session *session, int32_t index, void *host, uint64_t capacity)
{
    if (!session || (!host && capacity > 0))
        return clx_null_argument(__func__);
    clonx_error *error = await_output(session, index);
    if (error)
        return error;
    struct clx_port *output = &session->ports[CLONX_OUTPUT][index];
    error = clx_check_capacity(output, "output", capacity);
    if (error)
        return error;
    output->was_copied = true;
    if (!output->is_staged || !host)
        return clx_memory_read(session->queue.side, &output->memory, 0, host, output->tensor.bytes);
    memcpy(host, output->staging.host, (size_t)output->tensor.bytes);
    return NULL;
}

clonx_error *clonx_map_output(clonx_session *session, int32_t index, const void **host)
{
    if (host)
        *host = NULL;
    if (!session || !host)
        return clx_null_argument(__func__);
    clonx_error *error = await_output(session, index);
    if (error)
        return error;
    struct clx_port *output = &session->ports[CLONX_OUTPUT][index];
    /* Mapping it again would end the loan that the caller has. */
    if (!output->mapping.mapped || output->mapping.pinned.handle)
        error = map_port(session, output, false);
    *host = error ? NULL : output->mapping.host;
    return name_port(error, "output", output);
}

clonx_error *clonx_output_buffer(clonx_session *session, int32_t index, void **mem)
{
    if (!session || !mem)
        return clx_null_argument(__func__);
    clonx_error *error = await_output(session, index);
    *mem = error ? NULL : session->ports[CLONX_OUTPUT][index].memory.handle;
    if (!error) /* The caller may write to it. */
        session->ports[CLONX_OUTPUT][index].is_staged = false;
    return error;
}
