/* Builds and runs no kernel, for tests of which plan is chosen. A launch fills its tensors with one
 * value. It sets a self-check's int to 1, and clears any other. */
#include "tests/preloads/preload.h"

enum {
    MOST_ARGUMENTS = 32
};

struct _cl_kernel { // NOLINT(bugprone-reserved-identifier): OpenCL's name
    cl_program program;
    char name[64];
    cl_mem buffers[MOST_ARGUMENTS];
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    return CL_SUCCESS;
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    cl_kernel kernel = calloc(1, sizeof *kernel);
    kernel->program = program;
    (void)snprintf(kernel->name, sizeof kernel->name, "%s", name);
    *status = CL_SUCCESS;
    return kernel;
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    free(kernel);
    return CL_SUCCESS;
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info what, size_t room, void *value,
                       size_t *size)
{
    return what == CL_KERNEL_PROGRAM ? answer(&kernel->program, sizeof(cl_program), value, size)
                                     : answer(kernel->name, strlen(kernel->name) + 1, value, size);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info what, size_t room, void *value,
                                size_t *size)
{
    return answer(&(cl_ulong){what == CL_KERNEL_WORK_GROUP_SIZE ? 1024 : 0}, room, value, size);
}

/* No kernel of a model with fixed shapes takes a long. */
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    if (bytes == sizeof(cl_mem) && index < MOST_ARGUMENTS)
        memcpy((void *)&kernel->buffers[index], value, bytes);
    return CL_SUCCESS;
}

static void fill(cl_command_queue queue, cl_mem buffer, bool is_self_check)
{
    size_t bytes = 0;
    (void)clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    unsigned char *host =
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, NULL);
    memset(host, bytes > sizeof(cl_int), bytes);
    host[0] |= is_self_check;
    (void)clEnqueueUnmapMemObject(queue, buffer, host, 0, NULL, NULL);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        if (kernel->buffers[i])
            fill(queue, kernel->buffers[i], strstr(kernel->name, "self_check"));
    return done ? clEnqueueMarker(queue, done) : CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
