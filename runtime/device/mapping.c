#include "runtime/device/mapping.h"

#include "runtime/device/loader.h"

#include <string.h>

/* Nothing can be mapped for no bytes, and every buffer has at least one. */
static clonx_error *map(struct clx_mapping *m, cl_command_queue queue, cl_mem buffer,
                        uint64_t bytes, cl_map_flags flags)
{
    cl_int status = CL_SUCCESS;
    m->host = clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, bytes ? (size_t)bytes : 1, 0,
                                 NULL, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clEnqueueMapBuffer");
    m->mapped = buffer;
    return NULL;
}

static clonx_error *unmap(struct clx_mapping *m, cl_command_queue queue)
{
    if (!m->mapped)
        return NULL;
    const cl_int status = clEnqueueUnmapMemObject(queue, m->mapped, m->host, 0, NULL, NULL);
    m->mapped = NULL;
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueUnmapMemObject");
}

static clonx_error *await_upload(struct clx_mapping *m)
{
    if (!m->upload)
        return NULL;
    const cl_int status = clWaitForEvents(1, &m->upload);
    (void)clReleaseEvent(m->upload);
    m->upload = NULL;
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clWaitForEvents");
}

static clonx_error *pin(struct clx_mapping *m, const clonx_device *device, cl_command_queue queue,
                        uint64_t bytes)
{
    clonx_error *error = await_upload(m);
    if (error || (m->mapped && bytes <= m->pinned.bytes))
        return error;
    m->pinned.may_be_mapped = true;
    error = unmap(m, queue);
    if (!error)
        error = clx_memory_grow(device, queue, &m->pinned, bytes, false);
    if (error)
        return error;
    return map(m, queue, m->pinned.handle, m->pinned.bytes, CL_MAP_READ | CL_MAP_WRITE);
}

clonx_error *clx_mapping_begin(struct clx_mapping *m, const clonx_device *device,
                               cl_command_queue queue, const struct clx_memory *memory,
                               uint64_t bytes, bool is_written)
{
    clonx_error *error = clx_mapping_end(m, queue);
    if (error)
        return error;
    if (device->about.shares_memory)
        return map(m, queue, memory->handle, bytes, is_written ? CL_MAP_WRITE : CL_MAP_READ);
    error = pin(m, device, queue, bytes);
    if (error)
        return error;
    if (!is_written)
        return clx_memory_read(queue, memory, 0, m->host, bytes);
    m->destination = bytes > 0 ? memory->handle : NULL;
    m->bytes = bytes;
    return NULL;
}

clonx_error *clx_mapping_end(struct clx_mapping *m, cl_command_queue queue)
{
    if (!m->pinned.handle)
        return unmap(m, queue);
    if (!m->destination)
        return NULL;
    const cl_int status = clEnqueueWriteBuffer(queue, m->destination, CL_FALSE, 0, (size_t)m->bytes,
                                               m->host, 0, NULL, &m->upload);
    m->destination = NULL;
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueWriteBuffer");
}

clonx_error *clx_mapping_upload(struct clx_mapping *m, const clonx_device *device,
                                cl_command_queue queue, const struct clx_memory *memory,
                                const void *host, uint64_t bytes)
{
    clonx_error *error = pin(m, device, queue, bytes);
    if (error)
        return error;
    memcpy(m->host, host, (size_t)bytes);
    m->destination = memory->handle;
    m->bytes = bytes;
    return clx_mapping_end(m, queue);
}

clonx_error *clx_mapping_download(struct clx_mapping *m, const clonx_device *device,
                                  cl_command_queue queue, const struct clx_memory *memory,
                                  uint64_t bytes)
{
    clonx_error *error = pin(m, device, queue, bytes);
    if (error)
        return error;
    const cl_int status = clEnqueueReadBuffer(queue, memory->handle, CL_FALSE, 0, (size_t)bytes,
                                              m->host, 0, NULL, NULL);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "clEnqueueReadBuffer");
}

void clx_mapping_close(struct clx_mapping *m, cl_command_queue queue)
{
    clonx_error_free(await_upload(m));
    if (m->mapped) {
        clonx_error_free(unmap(m, queue));
        (void)clFinish(queue);
    }
    clx_memory_release(&m->pinned);
}
