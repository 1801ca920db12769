#include "runtime/session/fault_word.h"

#include "runtime/device/loader.h"

#include <string.h>

/* From cl_nv_create_buffer. */
enum {
    LOCATION_HOST = 1
};
typedef cl_mem(CL_API_CALL *buffer_creator)(cl_context context, cl_mem_flags flags,
                                            cl_bitfield location, size_t bytes, void *host,
                                            cl_int *status);

/* NULL if the driver cannot. */
static cl_mem create_on_host(const clonx_device *device)
{
    if (!clx_has_extension(&device->about, "cl_nv_create_buffer"))
        return NULL;
    void *address = clGetExtensionFunctionAddress("clCreateBufferNV");
    if (!address)
        return NULL;
    buffer_creator create;
    memcpy((void *)&create, (const void *)&address, sizeof create);
    cl_int status = CL_SUCCESS;
    return create(device->context, CL_MEM_READ_WRITE, LOCATION_HOST, sizeof(cl_int), NULL, &status);
}

clonx_error *clx_fault_word_reserve(const clonx_device *device, struct clx_memory *memory)
{
    cl_mem handle = memory->handle ? NULL : create_on_host(device);
    if (!handle)
        return clx_memory_reserve(device, memory, sizeof(cl_int));
    *memory = (struct clx_memory){handle, sizeof(cl_int), memory->generation + 1, true};
    return NULL;
}

clonx_error *clx_fault_word_read(const struct clx_queue *queue, cl_command_queue on,
                                 const struct clx_memory *memory, cl_int *word)
{
    if (!memory->may_be_mapped)
        return clx_memory_read(on, memory, 0, word, sizeof *word);
    cl_int status = CL_SUCCESS;
    cl_int *host = clEnqueueMapBuffer(on, memory->handle, CL_TRUE, CL_MAP_READ, 0, sizeof *word, 0,
                                      NULL, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clEnqueueMapBuffer");
    *word = *host;
    status = clEnqueueUnmapMemObject(on, memory->handle, host, 0, NULL, NULL);
    /* The word's next use may be on the other queue. */
    if (status == CL_SUCCESS && queue->handle != queue->side)
        status = clFinish(on);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueUnmapMemObject");
}
