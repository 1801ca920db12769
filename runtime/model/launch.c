#include "runtime/model/launch.h"

#include "runtime/device/driver_notes.h"
#include "runtime/device/loader.h"
#include "runtime/device/watchdog.h"
#include "runtime/model/loop_guard.h"

#include <inttypes.h>
#include <stdlib.h>

static clonx_error *out_of_range(int64_t size)
{
    return clx_error(CLONX_SHAPE,
                     "a size comes to %" PRId64 ", which the kernel cannot take; use other shapes",
                     size);
}

static clonx_error *create_kernel(struct clx_launch *launch, const clonx_model *model,
                                  const Bundle__Step *step)
{
    if (!launch->arguments)
        launch->arguments = calloc(step->n_arguments + 1, sizeof *launch->arguments);
    if (!launch->arguments)
        return clx_out_of_memory();
    const char *name = model->bundle.manifest->kernels[step->kernel]->name;
    cl_int status = CL_SUCCESS;
    const struct clx_kernel *built = &model->kernels.items[step->kernel];
    launch->is_dispatched = built->dispatcher.name;
    if (!launch->is_dispatched)
        launch->kernel = clCreateKernel(built->program, name, &status);
    launch->model = model;
    launch->step = status == CL_SUCCESS ? step : NULL;
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clCreateKernel");
}

/* A number, or a buffer's generation. */
static cl_long argument_value(const clonx_model *model, const Bundle__Argument *argument,
                              const union clx_value *values, struct clx_memory *const *memories)
{
    if (argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BY_TICKET)
        return atomic_load(&model->first->needs_tickets);
    return argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER
               ? memories[argument->index]->generation
               : values[argument->index].integer;
}

static clonx_error *bind_argument(struct clx_launch *launch, cl_uint position,
                                  const Bundle__Argument *argument, cl_long value,
                                  struct clx_memory *const *memories)
{
    const bool is_buffer = argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER;
    if (position < launch->known_arguments && launch->arguments[position] == value)
        return NULL;
    const bool is_long = argument->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_LONG;
    if (!is_buffer && !is_long && (value < INT32_MIN || value > INT32_MAX))
        return out_of_range(value);
    if (launch->is_dispatched) {
        launch->arguments[position] = value;
        return NULL;
    }
    const cl_int narrow = (cl_int)value;
    cl_int status = CL_SUCCESS;
    if (is_buffer)
        status = clSetKernelArg(launch->kernel, position, sizeof(cl_mem),
                                &memories[argument->index]->handle);
    else if (is_long)
        status = clSetKernelArg(launch->kernel, position, sizeof value, &value);
    else
        status = clSetKernelArg(launch->kernel, position, sizeof narrow, &narrow);
    if (status != CL_SUCCESS) {
        launch->known_arguments = 0;
        return clx_driver_error(status, "clSetKernelArg");
    }
    launch->arguments[position] = value;
    return NULL;
}

/* The pieces are even, and none has fewer work-items than the device has lanes: that would take as
 * long. */
static void cut_into_pieces(struct clx_launch *launch, const clonx_model *model,
                            const Bundle__Step *step, const union clx_value *values)
{
    const struct clx_description *about = &model->device->about;
    const double share = clx_submission_share(
        about, (double)values[step->flops].integer, (double)values[step->bytes_moved].integer,
        !model->bundle.manifest->kernels[step->kernel]->any_group_size);
    const size_t lanes = (size_t)about->compute_units * about->unit_lanes;
    const size_t most = launch->global_size / (lanes > 0 ? lanes : 1);
    const size_t count = share >= (double)most ? most : share > 0 ? (size_t)share + 1 : 1;
    const size_t groups = launch->global_size / launch->group_size;
    if (count > 1)
        launch->piece_size = (groups + count - 1) / count * launch->group_size;
    launch->piece_share = share * (double)launch->piece_size / (double)launch->global_size;
}

clonx_error *clx_launch_bind(struct clx_launch *launch, const clonx_model *model,
                             const Bundle__Step *step, int64_t items, const union clx_value *values,
                             struct clx_memory *const *memories)
{
    const uint64_t largest_grid =
        model->device->about.address_bits < 64 ? UINT32_MAX : SIZE_MAX / 2;
    launch->global_size = 0;
    if (items == 0)
        return NULL;
    const size_t group_size = clx_group_size(&model->kernels, step->kernel);
    if (items < 0 || (uint64_t)items + group_size > largest_grid)
        return clx_step_error(out_of_range(items), model, step);
    clonx_error *error = launch->step ? NULL : create_kernel(launch, model, step);
    for (cl_uint i = 0; !error && i < step->n_arguments; i++)
        error =
            bind_argument(launch, i, step->arguments[i],
                          argument_value(model, step->arguments[i], values, memories), memories);
    if (error)
        return clx_step_error(error, model, step);
    const size_t groups = ((size_t)items + group_size - 1) / group_size;
    cl_int status = CL_SUCCESS;
    if (!launch->is_dispatched)
        status = clx_bind_loop_guard(model->device, launch->kernel, step->n_arguments,
                                     memories[model->plan->n_buffers]->handle);
    if (status != CL_SUCCESS)
        return clx_step_error(clx_driver_error(status, "clSetKernelArg"), model, step);
    launch->known_arguments = step->n_arguments;
    launch->group_size = group_size;
    launch->global_size = groups * group_size;
    launch->piece_size = launch->global_size;
    if (model->device->about.has_watchdog)
        cut_into_pieces(launch, model, step, values);
    return NULL;
}

/* Flushes first, if the piece would overfill the submission that the driver is gathering. */
static clonx_error *enqueue(const struct clx_launch *launch, size_t first, cl_command_queue queue,
                            struct clx_watch *watch, cl_event *event)
{
    if (watch->unflushed > 0 && watch->unflushed + launch->piece_share > 1) {
        watch->unflushed = 0;
        const cl_int status = clFlush(queue);
        if (status != CL_SUCCESS)
            return clx_driver_error(status, "clFlush");
    }
    watch->unflushed += launch->piece_share;
    const size_t left = launch->global_size - first;
    const size_t size = left < launch->piece_size ? left : launch->piece_size;
    const cl_int status = clEnqueueNDRangeKernel(queue, launch->kernel, 1, first ? &first : NULL,
                                                 &size, &launch->group_size, 0, NULL, event);
    if (status == CL_SUCCESS)
        return NULL;
    watch->culprit = (struct clx_watched){NULL, launch->model, launch->step, launch->group_size};
    return clx_step_error(clx_driver_error(status, "clEnqueueNDRangeKernel"), launch->model,
                          launch->step);
}

clonx_error *clx_launch_enqueue(struct clx_launch *launch, size_t first, cl_command_queue queue,
                                struct clx_watch *watch, cl_event *event)
{
    if (!clx_needs_watching(watch, &launch->proof, launch->global_size))
        return enqueue(launch, first, queue, watch, event);
    struct clx_watched watched = {NULL, launch->model, launch->step, launch->group_size};
    clonx_error *error = clx_watch_reserve(watch)
                             ? enqueue(launch, first, queue, watch, &watched.event)
                             : clx_out_of_memory();
    if (error) {
        launch->proof = (struct clx_proof){0};
        return error;
    }
    clx_watch_add(watch, watched, event);
    return NULL;
}

void clx_launch_release(struct clx_launch *launch)
{
    if (launch->kernel)
        (void)clReleaseKernel(launch->kernel);
    free(launch->arguments);
    *launch = (struct clx_launch){0};
}

clonx_error *clx_step_error(clonx_error *cause, const clonx_model *model, const Bundle__Step *step)
{
    const char *kernel = model->bundle.manifest->kernels[step->kernel]->name;
    cause = clx_add_note(&model->device->about, cause);
    if (step->n_origins == 0)
        return clx_error_wrap(cause, "kernel %s", kernel);
    return clx_error_wrap(cause, "kernel %s (for %s)", kernel, step->origins[0]);
}
