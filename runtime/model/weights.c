/* Uploads a plan's weights, and runs the kernels that pack them. Each buffer exists only from its
 * first use to its last, so the device never holds two copies of all the weights. */
#include "runtime/bundle/validate.h"
#include "runtime/device/loader.h"
#include "runtime/model/launch.h"
#include "runtime/model/loop_guard.h"
#include "runtime/model/relay.h"
#include "runtime/support/os.h"

#include <stdlib.h>

struct loader {
    clonx_model *model;
    cl_command_queue queue;
    struct clx_watch watch;
    struct clx_memory **memories;
    struct clx_memory fault; /* allocated only for loop guards */
    size_t *uses_left;       /* of each buffer; those by run steps never go */
    bool is_replacing;       /* the last step's substitutes are to run */
    bool has_shrunk;         /* a launch failed, and its kernel now has a smaller form */
};

static bool is_buffer(const Bundle__Argument *argument)
{
    return argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER;
}

static void count_uses(const struct loader *l, Bundle__Step *const *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < steps[i]->n_arguments; k++)
            if (is_buffer(steps[i]->arguments[k]))
                l->uses_left[steps[i]->arguments[k]->index]++;
        if (steps[i]->kind == BUNDLE__STEP_KIND__STEP_READ)
            l->uses_left[steps[i]->source]++;
    }
}

static clonx_error *borrow_buffer(const clonx_model *model, const Bundle__Buffer *buffer,
                                  uint64_t bytes, struct clx_memory *memory)
{
    const clonx_model *first = model->first;
    const clonx_model *lender =
        buffer->form < first->form_count ? first->forms[buffer->form] : NULL;
    if (!lender || !lender->memories || buffer->index >= lender->plan->n_buffers ||
        !lender->memories[buffer->index].handle || lender->memories[buffer->index].bytes < bytes)
        return clx_invalid_bundle("a form borrows a buffer that no earlier one holds");
    *memory = lender->memories[buffer->index];
    (void)clRetainMemObject(memory->handle);
    return NULL;
}

static clonx_error *load_buffer(const struct loader *l, size_t index)
{
    const struct clx_bundle *bundle = &l->model->first->bundle;
    const Bundle__Buffer *buffer = l->model->plan->buffers[index];
    struct clx_memory *memory = l->memories[index];
    if (memory->handle)
        return NULL;
    const uint64_t bytes = (uint64_t)l->model->bundle.typical[buffer->bytes].integer;
    if (buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_BORROWED)
        return borrow_buffer(l->model, buffer, bytes, memory);
    clonx_error *error = clx_memory_reserve(l->model->device, memory, bytes);
    if (error || buffer->kind != BUNDLE__BUFFER_KIND__BUFFER_WEIGHT)
        return error;
    const Bundle__Weight *weight = bundle->manifest->weights[buffer->index];
    if (weight->bytes != bytes)
        return clx_invalid_bundle("a weight and its buffer differ in size");
    /* With CL_MEM_COPY_HOST_PTR instead, a driver may keep a copy on the host. */
    for (uint64_t done = 0; !error && done < bytes;) {
        const clonx_piece piece = clx_weight_piece(bundle, weight, done);
        error = clx_memory_write_at(l->queue, memory, done, piece.data, piece.bytes);
        if (bundle->mapping)
            clx_evict_pages(piece.data, piece.bytes);
        done += piece.bytes;
    }
    return error;
}

/* At once, so that the buffers which it is the last to read can be freed. */
static clonx_error *dispatch_alone(struct loader *l, struct clx_launch *launch)
{
    struct clx_relay relay = {0};
    clonx_error *error = clx_relay_add(&relay, l->queue, launch, l->memories, &l->watch, 0);
    return error ? error : clx_relay_flush(&relay, l->queue, NULL);
}

static clonx_error *run_prepare_step(struct loader *l, const Bundle__Step *step)
{
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < step->n_arguments; i++)
        if (is_buffer(step->arguments[i]))
            error = load_buffer(l, step->arguments[i]->index);
    if (error)
        return error;
    struct clx_launch launch = {0};
    const union clx_value *values = l->model->bundle.typical;
    if (!step->is_substitute)
        l->is_replacing = clx_is_replaced(&l->model->kernels, step->kernel);
    if ((bool)step->is_substitute == l->is_replacing)
        error = clx_launch_bind(&launch, l->model, step, values[clx_items_formula(step)].integer,
                                values, l->memories);
    for (size_t first = 0; !error && first < launch.global_size; first += launch.piece_size)
        error = launch.is_dispatched
                    ? dispatch_alone(l, &launch)
                    : clx_launch_enqueue(&launch, first, l->queue, &l->watch, NULL);
    clx_launch_release(&launch);
    for (size_t i = 0; i < step->n_arguments; i++)
        if (is_buffer(step->arguments[i]) && --l->uses_left[step->arguments[i]->index] == 0)
            clx_memory_release(l->memories[step->arguments[i]->index]);
    return error;
}

static clonx_error *run_prepare_steps(struct loader *l)
{
    const clonx_device *device = l->model->device;
    const Bundle__Plan *plan = l->model->plan;
    const bool is_guarded = device->about.cuts_loops_short;
    cl_int fault = 0;
    clonx_error *error = is_guarded ? clx_memory_reserve(device, &l->fault, sizeof fault) : NULL;
    if (!error && is_guarded)
        error = clx_memory_write(l->queue, &l->fault, &fault, sizeof fault);
    for (size_t i = 0; !error && i < plan->n_prepare; i++)
        error = run_prepare_step(l, plan->prepare[i]);
    if (!error && is_guarded)
        error = clx_memory_read(l->queue, &l->fault, 0, &fault, sizeof fault);
    clx_memory_release(&l->fault);
    return error ? error : clx_loop_guard_error(l->model, fault);
}

static clonx_error *load(struct loader *l)
{
    const clonx_device *device = l->model->device;
    const Bundle__Plan *plan = l->model->plan;
    for (size_t i = 0; i < plan->n_buffers; i++)
        l->memories[i] = &l->model->memories[i];
    l->memories[plan->n_buffers] = &l->fault;
    count_uses(l, plan->prepare, plan->n_prepare);
    count_uses(l, plan->run, plan->n_run);

    cl_int status = CL_SUCCESS;
    l->queue = clCreateCommandQueue(device->context, device->about.id, 0, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateCommandQueue");
    clonx_error *error = run_prepare_steps(l);
    for (size_t i = 0; !error && i < plan->n_buffers; i++)
        if (clx_is_shared(plan->buffers[i]) && l->uses_left[i] > 0)
            error = load_buffer(l, i);
    status = clFinish(l->queue);
    error = clx_watch_check(&l->watch, error);
    l->has_shrunk = clx_shrink_culprit(&l->watch, error);
    clx_watch_clear(&l->watch);
    (void)clReleaseCommandQueue(l->queue);
    return error || status == CL_SUCCESS ? error : clx_driver_error(status, "clFinish");
}

static void unload_form(clonx_model *form)
{
    for (size_t i = 0; form->memories && i < form->plan->n_buffers; i++)
        clx_memory_release(&form->memories[i]);
    free(form->memories);
    form->memories = NULL;
}

clonx_error *clx_load_weights(clonx_model *model)
{
    const size_t count = model->plan->n_buffers + 1;
    model->memories = calloc(count, sizeof *model->memories);
    struct loader l = {.model = model,
                       .memories = calloc(count, sizeof(struct clx_memory *)),
                       .uses_left = calloc(count, sizeof *l.uses_left)};
    /* Building kernels takes long enough for a file to be written to, or cut short. */
    clonx_error *error = clx_check_weights(&model->first->bundle);
    if (!error)
        error = model->memories && l.memories && l.uses_left ? load(&l) : clx_out_of_memory();
    if (!error)
        error = clx_check_weights(&model->first->bundle);
    free(l.memories);
    free(l.uses_left);
    if (l.has_shrunk) {
        clonx_error_free(error);
        unload_form(model);
        error = clx_kernels_provide_for_loading(&model->kernels);
        return error ? error : clx_load_weights(model);
    }
    return error ? clx_error_wrap(error, "loading the weights") : NULL;
}

void clx_unload_weights(clonx_model *model)
{
    for (size_t f = 0; f < model->form_count; f++)
        unload_form(model->forms[f]);
}
