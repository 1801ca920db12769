#include "provider/device/transfer.h"

static void await(struct copies *copies)
{
    const cl_int status = copies->pending ? OPENCL(clFinish)(copies->pending->queue) : CL_SUCCESS;
    copies->pending = NULL;
    if (copies->status == CL_SUCCESS)
        copies->status = status;
}

static cl_int enqueue(cl_command_queue queue, struct place to, struct place from, size_t bytes)
{
    if (!to.device)
        return OPENCL(clEnqueueReadBuffer)(queue, from.buffer, CL_TRUE, from.offset, bytes, to.host,
                                           0, NULL, NULL);
    if (!from.device)
        return OPENCL(clEnqueueWriteBuffer)(queue, to.buffer, CL_TRUE, to.offset, bytes, from.host,
                                            0, NULL, NULL);
    return OPENCL(clEnqueueCopyBuffer)(queue, from.buffer, to.buffer, from.offset, to.offset, bytes,
                                       0, NULL, NULL);
}

/* Two devices have no context in common. */
static void copy_through_host(struct copies *copies, struct place to, struct place from,
                              size_t bytes)
{
    const struct place between = {.host = malloc(bytes)};
    if (!between.host)
        copies->status = CL_OUT_OF_HOST_MEMORY;
    copies_add(copies, between, from, bytes);
    copies_add(copies, to, between, bytes);
    free(between.host);
}

void copies_add(struct copies *copies, struct place to, struct place from, size_t bytes)
{
    struct device *device = to.device ? to.device : from.device;
    const bool is_in_place = to.buffer && to.buffer == from.buffer && to.offset == from.offset;
    if (copies->pending != device)
        await(copies);
    if (bytes == 0 || is_in_place || copies->status != CL_SUCCESS)
        return;
    if (!device) {
        memmove(to.host, from.host, bytes);
    } else if (from.device && from.device != device) {
        copy_through_host(copies, to, from, bytes);
    } else {
        copies->status = enqueue(device->queue, to, from, bytes);
        /* A blocking read leaves the queue empty. */
        copies->pending = to.device;
    }
}

OrtStatus *copies_finish(struct copies *copies, const struct ort *ort)
{
    await(copies);
    return ort_opencl_error(ort, copies->status, "copying a tensor");
}

static bool is_ours(const struct ort *ort, const OrtMemoryDevice *kind)
{
    return ort->ep->MemoryDevice_GetVendorId(kind) == MEMORY_VENDOR_ID;
}

static bool is_reachable(const struct ort *ort, const OrtMemoryDevice *kind)
{
    return is_ours(ort, kind) ||
           ort->ep->MemoryDevice_GetDeviceType(kind) == OrtMemoryInfoDeviceType_CPU ||
           ort->ep->MemoryDevice_GetMemoryType(kind) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool can_copy(const OrtDataTransferImpl *base, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to)
{
    const struct ort *ort = ((const struct transfer *)base)->memory->ort;
    return (is_ours(ort, from) && is_reachable(ort, to)) ||
           (is_ours(ort, to) && is_reachable(ort, from));
}

static OrtStatus *add_tensor(struct copies *copies, struct memory *memory, const OrtValue *to,
                             const OrtValue *from)
{
    struct place source;
    struct place target;
    size_t bytes = 0;
    size_t room = 0;
    TRY(memory_locate(memory, from, &source, &bytes));
    TRY(memory_locate(memory, to, &target, &room));
    if (bytes != room)
        return ort_error(memory->ort, ORT_INVALID_ARGUMENT,
                         "a tensor of %zu bytes cannot be copied to one of %zu", bytes, room);
    copies_add(copies, target, source, bytes);
    return NULL;
}

static OrtStatus *copy_tensors(OrtDataTransferImpl *base, const OrtValue **from, OrtValue **to,
                               OrtSyncStream **streams, size_t count)
{
    (void)streams;
    TRY(devices_check_process(((struct transfer *)base)->devices));
    struct memory *memory = ((struct transfer *)base)->memory;
    struct copies copies = {0};
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = add_tensor(&copies, memory, to[i], from[i]);
    await(&copies);
    return status ? status : copies_finish(&copies, memory->ort);
}

/* The factory owns the one transfer that all sessions share. */
static void keep(OrtDataTransferImpl *base)
{
    (void)base;
}

struct transfer transfer_over(const struct devices *devices, struct memory *memory)
{
    return (struct transfer){{OLDEST_RELEASE, keep, can_copy, copy_tensors}, devices, memory};
}
