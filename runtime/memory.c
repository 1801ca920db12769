#include "runtime/memory.h"

#include <inttypes.h>

/* OpenCL has no empty buffers. */
enum {
    EMPTY_BUFFER_BYTES = 64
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
    cl_mem handle = clCreateBuffer(device->context, CL_MEM_READ_WRITE,
                                   bytes ? (size_t)bytes : EMPTY_BUFFER_BYTES, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateBuffer");
    *memory = (struct clx_memory){handle, bytes, memory->generation + 1};
    return NULL;
}

clonx_error *clx_memory_write(cl_command_queue queue, const struct clx_memory *memory,
                              const void *host, uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    const cl_int status =
        clEnqueueWriteBuffer(queue, memory->handle, CL_TRUE, 0, (size_t)bytes, host, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueWriteBuffer");
}

clonx_error *clx_memory_read(cl_command_queue queue, const struct clx_memory *memory, void *host,
                             uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    const cl_int status =
        clEnqueueReadBuffer(queue, memory->handle, CL_TRUE, 0, (size_t)bytes, host, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueReadBuffer");
}

void clx_memory_release(struct clx_memory *memory)
{
    if (memory->handle)
        (void)clReleaseMemObject(memory->handle);
    memory->handle = NULL;
    memory->bytes = 0;
}
