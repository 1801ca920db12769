/* The least that a run can cost: launches a kernel of one work-item on the default device, and
 * waits for it. For each count on its input, it does that so often and prints each time in
 * nanoseconds. models/call.py takes turns with it. */
#include "runtime/device/loader.h"
#include "runtime/device/program.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char source[] = "kernel void count(global int *calls) { ++*calls; }";

static void succeed(clonx_error *error)
{
    if (!error)
        return;
    (void)fprintf(stderr, "launch_and_wait: %s\n", clonx_error_message(error));
    exit(EXIT_FAILURE);
}

static void check(cl_int status)
{
    succeed(status == CL_SUCCESS ? NULL : clx_driver_error(status, "a call"));
}

static int64_t launch_and_wait(cl_command_queue queue, cl_kernel kernel)
{
    const size_t one = 1;
    const int64_t start = clx_nanoseconds();
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
    check(clFinish(queue));
    return clx_nanoseconds() - start;
}

int main(void)
{
    clonx_device *device = NULL;
    cl_program program = NULL;
    cl_int status = CL_SUCCESS;
    cl_int calls = 0;
    succeed(clonx_device_open(NULL, &device));
    succeed(clx_build_source(device, source, NULL, &program));
    cl_command_queue queue = clCreateCommandQueue(device->context, device->about.id, 0, &status);
    check(status);
    cl_kernel kernel = clCreateKernel(program, "count", &status);
    check(status);
    cl_mem buffer =
        clCreateBuffer(device->context, CL_MEM_COPY_HOST_PTR, sizeof calls, &calls, &status);
    check(status);
    check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        for (long left = strtol(line, NULL, 10); left > 0; left--)
            (void)printf("%" PRId64 " ", launch_and_wait(queue, kernel));
        (void)puts("");
        (void)fflush(stdout);
    }
    return EXIT_SUCCESS;
}
