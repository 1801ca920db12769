/* Preloaded by tests/test_overflow.py, this gives a driver NVIDIA's cl_nv_create_buffer. It says on
 * stderr when such a buffer is mapped. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static cl_mem on_host;

static cl_mem create(cl_context context, cl_mem_flags flags, cl_bitfield location, size_t bytes,
                     void *host, cl_int *status)
{
    cl_mem buffer = clCreateBuffer(context, flags, bytes, host, status);
    on_host = location == 1 ? buffer : NULL;
    return buffer;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
void *clGetExtensionFunctionAddress(const char *name)
{
    return strcmp(name, "clCreateBufferNV") == 0 ? (void *)create : NULL;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    static const char extensions[] = "cl_nv_create_buffer";
    if (what != CL_DEVICE_EXTENSIONS)
        return REAL(clGetDeviceInfo)(device, what, room, value, size);
    if (size)
        *size = sizeof extensions;
    if (value)
        memcpy(value, extensions, sizeof extensions);
    return CL_SUCCESS;
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t bytes, cl_uint waits, const cl_event *events,
                         cl_event *done, cl_int *status)
{
    if (memory == on_host)
        (void)fputs("mapped a buffer on the host\n", stderr);
    return REAL(clEnqueueMapBuffer)(queue, memory, blocks, flags, offset, bytes, waits, events,
                                    done, status);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
