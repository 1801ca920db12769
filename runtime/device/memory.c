#include "runtime/device/memory.h"

#include "runtime/device/loader.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    EMPTY_BUFFER_BYTES = 64, /* OpenCL has no empty buffers */
    DOUBLED_BYTES = 2 << 20  /* beyond this, spare room costs more than copying does */
};

clonx_error *clx_check_allocation(const clonx_device *device, uint64_t bytes)
{
    if (bytes <= device->about.max_allocation && bytes <= SIZE_MAX / 2)
        return NULL;
    return clx_error(CLONX_NO_MEMORY,
                     "a buffer of %" PRIu64 " bytes is needed and the device allows %" PRIu64
                     "; use smaller sizes or another device",
                     bytes, (uint64_t)device->about.max_allocation);
}

clonx_error *clx_memory_reserve(const clonx_device *device, struct clx_memory *memory,
                                uint64_t bytes)
{
    if (memory->handle && bytes <= memory->bytes)
        return NULL;
    clonx_error *error = clx_check_allocation(device, bytes);
    if (error)
        return error;
    clx_memory_release(memory);
    cl_int status = CL_SUCCESS;
    const cl_mem_flags place = memory->may_be_mapped ? CL_MEM_ALLOC_HOST_PTR : 0;
    cl_mem handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE | place,
                                   bytes ? (size_t)bytes : EMPTY_BUFFER_BYTES, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateBuffer");
    if (device->about.keeps_buffers)
        (void)clRetainMemObject(handle);
    memory->handle = handle;
    memory->bytes = bytes;
    memory->generation++;
    return NULL;
}

clonx_error *clx_memory_copy(cl_command_queue queue, cl_mem to, cl_mem from, uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    const cl_int status = clEnqueueCopyBuffer(queue, from, to, 0, 0, (size_t)bytes, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueCopyBuffer");
}

clonx_error *clx_memory_grow(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes, bool keeps_contents)
{
    if (memory->handle && bytes <= memory->bytes)
        return NULL;
    const uint64_t step = memory->bytes < DOUBLED_BYTES ? memory->bytes : DOUBLED_BYTES;
    const uint64_t grown = memory->bytes + (memory->bytes / 8 > step ? memory->bytes / 8 : step);
    const uint64_t ample =
        grown < device->about.max_allocation ? grown : device->about.max_allocation;
    if (ample > bytes && ample <= SIZE_MAX / 2)
        bytes = ample;
    if (!keeps_contents)
        return clx_memory_reserve(device, memory, bytes);
    struct clx_memory other = {.may_be_mapped = memory->may_be_mapped};
    clonx_error *error = clx_memory_reserve(device, &other, bytes);
    if (!error)
        error = clx_memory_copy(queue, other.handle, memory->handle, memory->bytes);
    if (!error)
        clx_memory_swap(memory, &other);
    /* The driver keeps a buffer until the commands that use it have ended. */
    clx_memory_release(&other);
    return error;
}

void clx_memory_swap(struct clx_memory *a, struct clx_memory *b)
{
    const struct clx_memory old = *a;
    *a = (struct clx_memory){b->handle, b->bytes, a->generation + 1, a->may_be_mapped};
    *b = (struct clx_memory){old.handle, old.bytes, b->generation + 1, b->may_be_mapped};
}

clonx_error *clx_memory_write(cl_command_queue queue, const struct clx_memory *memory,
                              const void *host, uint64_t bytes)
{
    return clx_memory_write_at(queue, memory, 0, host, bytes);
}

clonx_error *clx_memory_write_at(cl_command_queue queue, const struct clx_memory *memory,
                                 uint64_t offset, const void *host, uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    const cl_int status = clEnqueueWriteBuffer(queue, memory->handle, CL_TRUE, (size_t)offset,
                                               (size_t)bytes, host, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueWriteBuffer");
}

clonx_error *clx_memory_read(cl_command_queue queue, const struct clx_memory *memory,
                             uint64_t offset, void *host, uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    const cl_int status = clEnqueueReadBuffer(queue, memory->handle, CL_TRUE, (size_t)offset,
                                              (size_t)bytes, host, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueReadBuffer");
}

clonx_error *clx_memory_zero(const clonx_device *device, cl_command_queue queue,
                             struct clx_memory *memory, uint64_t bytes)
{
    clonx_error *error = clx_memory_reserve(device, memory, bytes);
    if (error)
        return error;
    void *zeros = calloc((size_t)bytes + 1, 1);
    error = zeros ? clx_memory_write(queue, memory, zeros, bytes) : clx_out_of_memory();
    free(zeros);
    return error;
}

void clx_memory_release(struct clx_memory *memory)
{
    if (memory->handle)
        (void)clReleaseMemObject(memory->handle);
    memory->handle = NULL;
    memory->bytes = 0;
}
