#include "runtime/device/queue.h"

#include "runtime/device/loader.h"
#include "runtime/support/os.h"

/* OpenCL has no wait with a timeout, so we poll, and sleep an eighth of the time waited so far. */
enum {
    NAP_SHARE = 8,
    LONGEST_NAP_NS = 1000000
};

static clonx_error *check_given(const clonx_device *device, cl_command_queue given, bool profiles)
{
    cl_context context = NULL;
    cl_device_id id = NULL;
    cl_command_queue_properties properties = 0;
    cl_int status =
        clGetCommandQueueInfo(given, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
    if (status == CL_SUCCESS)
        status = clGetCommandQueueInfo(given, CL_QUEUE_DEVICE, sizeof(cl_device_id), &id, NULL);
    if (status == CL_SUCCESS)
        status =
            clGetCommandQueueInfo(given, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (status != CL_SUCCESS && status != CL_INVALID_COMMAND_QUEUE)
        return clx_driver_error(status, "clGetCommandQueueInfo");
    if (context != device->context || id != device->about.id)
        return clx_error(CLONX_INVALID, "the queue is of another context or device than the model; "
                                        "open the model on a clonx_device_wrap of the queue's");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return clx_error(CLONX_INVALID, "the queue runs commands out of order; give an in-order "
                                        "one, or none and use clonx_enqueue's events");
    if (profiles && !(properties & CL_QUEUE_PROFILING_ENABLE))
        return clx_error(CLONX_INVALID,
                         "CLONX_PROFILE needs a queue that has CL_QUEUE_PROFILING_ENABLE");
    return NULL;
}

clonx_error *clx_queue_open(struct clx_queue *queue, const clonx_device *device,
                            cl_command_queue given, bool profiles)
{
    *queue = (struct clx_queue){.device = device};
    clonx_error *error = given ? check_given(device, given, profiles) : NULL;
    if (error)
        return error;
    cl_int status = CL_SUCCESS;
    queue->side = clCreateCommandQueue(device->context, device->about.id,
                                       profiles ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateCommandQueue");
    queue->handle = given ? given : queue->side;
    if (given)
        (void)clRetainCommandQueue(given);
    return NULL;
}

static void forget(cl_event *event)
{
    if (*event)
        (void)clReleaseEvent(*event);
    *event = NULL;
}

void clx_queue_close(struct clx_queue *queue)
{
    forget(&queue->end);
    forget(&queue->batch);
    clx_memory_release(&queue->gate);
    if (queue->handle != queue->side)
        (void)clReleaseCommandQueue(queue->handle);
    if (queue->side)
        (void)clReleaseCommandQueue(queue->side);
}

clonx_error *clx_queue_flush(const struct clx_queue *queue)
{
    const cl_int status = clFlush(queue->handle);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clFlush");
}

/* The event completes with all that is enqueued. It is NULL after a failure. */
static clonx_error *mark(const struct clx_queue *queue, cl_event *event)
{
    const cl_int status = clEnqueueMarker(queue->handle, event);
    if (status != CL_SUCCESS) {
        *event = NULL;
        return clx_driver_error(status, "clEnqueueMarker");
    }
    clonx_error *error = clx_queue_flush(queue);
    if (error)
        forget(event);
    return error;
}

static clonx_error *await(cl_event *event)
{
    const cl_int status = clWaitForEvents(1, event);
    forget(event);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clWaitForEvents");
}

/* A copy of one word does the waiting: some drivers abort in clEnqueueWaitForEvents. */
clonx_error *clx_queue_begin_run(struct clx_queue *queue, cl_event after)
{
    const size_t word = sizeof(cl_uint);
    forget(&queue->end);
    forget(&queue->batch);
    if (!after)
        return NULL;
    clonx_error *error = clx_memory_reserve(queue->device, &queue->gate, 2 * word);
    if (error)
        return error;
    const cl_int status = clEnqueueCopyBuffer(queue->handle, queue->gate.handle, queue->gate.handle,
                                              0, word, word, 1, &after, NULL);
    if (status == CL_INVALID_CONTEXT || status == CL_INVALID_EVENT_WAIT_LIST)
        return clx_error(CLONX_INVALID, "`after` is no event of the model's context; give one "
                                        "that is, or wait for it first");
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueCopyBuffer");
}

clonx_error *clx_queue_end_batch(struct clx_queue *queue, bool may_block)
{
    if (!may_block)
        return clx_queue_flush(queue);
    cl_event latest = NULL;
    clonx_error *error = mark(queue, &latest);
    if (error)
        return error;
    error = queue->batch ? await(&queue->batch) : NULL;
    queue->batch = latest;
    return error;
}

/* On a queue of our own nothing follows the run, so its end is marked only when that is needed. */
clonx_error *clx_queue_end_run(struct clx_queue *queue, cl_event *done)
{
    if (!done && queue->handle == queue->side)
        return clx_queue_flush(queue);
    clonx_error *error = mark(queue, &queue->end);
    if (!error && done) {
        (void)clRetainEvent(queue->end);
        *done = queue->end;
    }
    return error;
}

/* Also if it failed, or cannot be asked. */
static bool has_ended(cl_event event)
{
    cl_int state = CL_COMPLETE;
    (void)clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    return state <= CL_COMPLETE;
}

clonx_error *clx_queue_await_end(struct clx_queue *queue, int64_t timeout_ns)
{
    clonx_error *error = queue->end ? NULL : mark(queue, &queue->end);
    if (error)
        return error;
    const int64_t start = clx_nanoseconds();
    while (timeout_ns >= 0 && !has_ended(queue->end)) {
        const int64_t waited = clx_nanoseconds() - start;
        if (waited >= timeout_ns)
            return clx_error(CLONX_TIMEOUT, "the run has not ended yet; wait again");
        clx_sleep(waited / NAP_SHARE < LONGEST_NAP_NS ? waited / NAP_SHARE : LONGEST_NAP_NS);
    }
    return await(&queue->end);
}
