#include "runtime/device/loader.h"
#include "runtime/model/loop_guard.h"

/* Everything is NULL until it has been created. */
struct check {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem verdict;
};

static cl_int run_check(const clonx_model *model, uint32_t index, struct check *c, cl_int *verdict)
{
    const clonx_device *device = model->device;
    const Bundle__Kernel *kernel = model->bundle.manifest->kernels[index];
    const size_t items = kernel->group_size;
    cl_int status = CL_SUCCESS;
    c->queue = clCreateCommandQueue(device->context, device->about.id, 0, &status);
    if (status == CL_SUCCESS)
        c->kernel = clCreateKernel(model->kernels.items[index].program, kernel->name, &status);
    if (status == CL_SUCCESS)
        c->verdict = clCreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                    sizeof *verdict, verdict, &status);
    if (status == CL_SUCCESS)
        status = clSetKernelArg(c->kernel, 0, sizeof(cl_mem), &c->verdict);
    if (status == CL_SUCCESS)
        status = clx_bind_loop_guard(device, c->kernel, 1, c->verdict);
    if (status == CL_SUCCESS)
        status =
            clEnqueueNDRangeKernel(c->queue, c->kernel, 1, NULL, &items, &items, 0, NULL, NULL);
    if (status == CL_SUCCESS)
        status = clEnqueueReadBuffer(c->queue, c->verdict, CL_TRUE, 0, sizeof *verdict, verdict, 0,
                                     NULL, NULL);
    return status;
}

clonx_error *clx_run_self_check(const clonx_model *model, uint32_t kernel)
{
    struct check c = {0};
    cl_int verdict = 0;
    const cl_int status = run_check(model, kernel, &c, &verdict);
    if (c.verdict)
        (void)clReleaseMemObject(c.verdict);
    if (c.kernel)
        (void)clReleaseKernel(c.kernel);
    if (c.queue)
        (void)clReleaseCommandQueue(c.queue);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "its self-check");
    return verdict == 1 ? NULL : clx_error(CLONX_DRIVER, "its self-check gave a wrong result");
}
