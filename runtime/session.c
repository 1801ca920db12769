/* Creates sessions, and moves their inputs and outputs. */
#include "runtime/session.h"

#include "runtime/abi.h"

#include <inttypes.h>
#include <stdlib.h>

static bool allocate_ports(clonx_session *session, int32_t kind)
{
    const int32_t count = clonx_model_count(session->model, kind);
    session->ports[kind] = calloc((size_t)count + 1, sizeof(struct clx_port));
    if (!session->ports[kind])
        return false;
    for (int32_t i = 0; i < count; i++) {
        struct clx_port *port = &session->ports[kind][i];
        port->tensor = session->model->ports[kind][i];
        port->dims = calloc((size_t)port->tensor.rank + 1, sizeof *port->dims);
        port->tensor.dims = port->dims;
        if (!port->dims)
            return false;
    }
    return true;
}

static bool allocate_tables(clonx_session *session)
{
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    const Bundle__Plan *plan = session->model->plan;
    session->arenas = calloc(plan->n_buffers + 1, sizeof *session->arenas);
    session->memories = calloc(plan->n_buffers + 1, sizeof(struct clx_memory *));
    session->launches = calloc(plan->n_run + 1, sizeof *session->launches);
    session->sizes = calloc(manifest->n_symbols + 1, sizeof *session->sizes);
    return clx_calculator_init(&session->calculator, manifest,
                               session->model->bundle.follows_variables) &&
           session->arenas && session->memories && session->launches && session->sizes &&
           allocate_ports(session, CLONX_INPUT) && allocate_ports(session, CLONX_OUTPUT);
}

static struct clx_memory *locate_buffer(clonx_session *session, size_t index)
{
    const Bundle__Buffer *buffer = session->model->plan->buffers[index];
    switch (buffer->kind) {
    case BUNDLE__BUFFER_KIND__BUFFER_INPUT:
        return &session->ports[CLONX_INPUT][buffer->index].memory;
    case BUNDLE__BUFFER_KIND__BUFFER_OUTPUT:
        return &session->ports[CLONX_OUTPUT][buffer->index].memory;
    case BUNDLE__BUFFER_KIND__BUFFER_ARENA:
        return &session->arenas[index];
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
        return &session->fault;
    default:
        return &session->model->memories[index];
    }
}

static clonx_error *set_up(clonx_session *session, bool profiles)
{
    const Bundle__Plan *plan = session->model->plan;
    if (profiles)
        session->profile =
            calloc(1, sizeof *session->profile + plan->n_run * sizeof *session->profile->steps);
    if (!allocate_tables(session) || (profiles && !session->profile))
        return clx_out_of_memory();
    for (size_t i = 0; i < plan->n_buffers; i++)
        session->memories[i] = locate_buffer(session, i);
    session->only_launches = true;
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH)
            session->only_launches = false;
    const clonx_device *device = session->model->device;
    cl_int status = CL_SUCCESS;
    session->queue =
        clCreateCommandQueue(device->context, device->about.id,
                             session->profile ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clCreateCommandQueue");
}

clonx_error *clonx_session_create(clonx_model *model, const clonx_session_options *options,
                                  clonx_session **session)
{
    if (session)
        *session = NULL;
    if (!model || !session)
        return clx_null_argument(__func__);
    clonx_session_options settings;
    clonx_error *error = clx_import_struct(&settings, sizeof settings, options);
    if (!error)
        error = clx_check_flags(settings.flags, CLONX_PROFILE);
    if (error)
        return error;
    clonx_session *created = calloc(1, sizeof *created);
    if (!created)
        return clx_out_of_memory();
    atomic_fetch_add(&model->references, 1);
    created->model = model;
    error = set_up(created, settings.flags & CLONX_PROFILE);
    if (error)
        clonx_session_close(created);
    else
        *session = created;
    return error;
}

static clonx_error *upload(clonx_session *session, struct clx_port *input,
                           const clonx_tensor *given)
{
    const clonx_device *device = session->model->device;
    /* Checked first, so that a refused input leaves the one before it in place. */
    clonx_error *error = clx_check_allocation(device, given->bytes);
    if (error)
        return error;
    bool is_same_shape = input->is_set;
    for (int32_t axis = 0; axis < given->rank; axis++) {
        is_same_shape = is_same_shape && input->dims[axis] == given->dims[axis];
        input->dims[axis] = given->dims[axis];
    }
    input->tensor.bytes = given->bytes;
    error = clx_memory_reserve(device, &input->memory, given->bytes);
    if (!error)
        error = clx_memory_write(session->queue, &input->memory, given->host, given->bytes);
    input->is_set = !error;
    if (error || !is_same_shape)
        session->is_bound = false;
    return error;
}

clonx_error *clonx_set_input(clonx_session *session, int32_t index, const clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_tensor given;
    clonx_error *error = clx_check_port(session->model, CLONX_INPUT, index);
    if (!error)
        error = clx_import_struct(&given, sizeof given, tensor);
    if (!error)
        error = clx_check_input(session->model, index, &given);
    if (error)
        return error;
    struct clx_port *input = &session->ports[CLONX_INPUT][index];
    error = upload(session, input, &given);
    return error ? clx_error_wrap(error, "input '%s'", input->tensor.name) : NULL;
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
    clonx_error *error = clonx_wait(session);
    return error ? error : check_has_outputs(session);
}

clonx_error *clonx_output_shape(const clonx_session *session, int32_t index, clonx_tensor *tensor)
{
    if (!session || !tensor)
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(session->model, CLONX_OUTPUT, index);
    if (!error)
        error = check_has_outputs(session);
    return error ? error : clx_export_tensor(tensor, session->ports[CLONX_OUTPUT][index].tensor);
}

clonx_error *clonx_read_output(clonx_session *session, int32_t index, void *host, uint64_t capacity)
{
    if (!session || (!host && capacity > 0))
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(session->model, CLONX_OUTPUT, index);
    if (!error)
        error = clx_await_outputs(session);
    if (error)
        return error;
    const struct clx_port *output = &session->ports[CLONX_OUTPUT][index];
    if (capacity < output->tensor.bytes)
        return clx_error(CLONX_INVALID,
                         "output '%s' has %" PRIu64 " bytes and there is room for %" PRIu64
                         "; ask clonx_output_shape for its size",
                         output->tensor.name, output->tensor.bytes, capacity);
    return clx_memory_read(session->queue, &output->memory, 0, host, output->tensor.bytes);
}

static void free_ports(clonx_session *session, int32_t kind)
{
    struct clx_port *ports = session->ports[kind];
    for (int32_t i = 0; ports && i < clonx_model_count(session->model, kind); i++) {
        clx_memory_release(&ports[i].memory);
        free(ports[i].dims);
    }
    free(ports);
}

void clonx_session_close(clonx_session *session)
{
    if (!session)
        return;
    const Bundle__Plan *plan = session->model->plan;
    if (session->queue)
        (void)clFinish(session->queue);
    if (session->profile)
        clx_profile_clear(session->profile, plan->n_run);
    for (size_t i = 0; session->launches && i < plan->n_run; i++)
        clx_launch_release(&session->launches[i]);
    for (size_t i = 0; session->arenas && i < plan->n_buffers; i++)
        clx_memory_release(&session->arenas[i]);
    clx_memory_release(&session->fault);
    free_ports(session, CLONX_INPUT);
    free_ports(session, CLONX_OUTPUT);
    if (session->queue)
        (void)clReleaseCommandQueue(session->queue);
    free(session->arenas);
    free(session->memories);
    free(session->launches);
    free(session->sizes);
    free(session->profile);
    clx_calculator_free(&session->calculator);
    clonx_model_close(session->model);
    free(session);
}
