#include "runtime/model/limits.h"

#include "runtime/device/loader.h"

#include <inttypes.h>

enum {
    SMALL_GROUP_SIZE = 32
};

clonx_error *clx_check_limit(const char *what, uint64_t needed, uint64_t allowed)
{
    if (needed <= allowed)
        return NULL;
    return clx_error(CLONX_NO_PLAN, "it needs %" PRIu64 " %s and the device allows %" PRIu64,
                     needed, what, allowed);
}

bool clx_is_replaced(const struct clx_kernels *kernels, size_t kernel)
{
    return atomic_load(&kernels->items[kernel].excess) &&
           !kernels->bundle->manifest->kernels[kernel]->any_group_size;
}

size_t clx_group_size(const struct clx_kernels *kernels, size_t kernel)
{
    const struct clx_kernel *item = &kernels->items[kernel];
    return atomic_load(&item->excess) ? SMALL_GROUP_SIZE : item->group_size;
}

bool clx_shrink_kernel(const struct clx_kernels *kernels, size_t kernel, size_t group_size,
                       const clonx_error *cause)
{
    struct clx_kernel *item = &kernels->items[kernel];
    const bool can_shrink = kernels->bundle->manifest->kernels[kernel]->any_group_size
                                ? group_size > SMALL_GROUP_SIZE
                                : item->step && !item->is_essential;
    if (!can_shrink || clonx_error_code(cause) == CLONX_NO_MEMORY)
        return false;
    clonx_error *none = NULL;
    clonx_error *excess = clx_error(CLONX_NO_PLAN, "%s", clonx_error_message(cause));
    if (!atomic_compare_exchange_strong(&item->excess, &none, excess))
        clonx_error_free(excess);
    return true;
}

static clonx_error *check_fit(const struct clx_kernels *k, uint64_t group_size, uint64_t limit,
                              uint64_t local_bytes)
{
    clonx_error *error = clx_check_limit("work-items in a group", group_size, limit);
    if (error || k->plan->n_binary_edits > 0)
        return error;
    return clx_check_limit("bytes of local memory", local_bytes, k->device->about.local_bytes);
}

/* Takes ownership of `misfit`, which may be NULL. It is returned if the kernel is essential. */
static clonx_error *replace_kernel(struct clx_kernels *k, size_t index, clonx_error *misfit)
{
    if (!misfit)
        return NULL;
    misfit = clx_error_wrap(misfit, "kernel %s", k->bundle->manifest->kernels[index]->name);
    if (!clx_shrink_kernel(k, index, 0, misfit))
        return misfit;
    clonx_error_free(misfit);
    k->replaced_in_builds++;
    return NULL;
}

clonx_error *clx_replace_oversized(struct clx_kernels *k)
{
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < k->bundle->manifest->n_kernels; i++) {
        const Bundle__Kernel *kernel = k->bundle->manifest->kernels[i];
        if (k->items[i].is_planned && !kernel->any_group_size)
            error = replace_kernel(k, i,
                                   check_fit(k, kernel->group_size, k->device->about.max_group_size,
                                             kernel->local_bytes));
    }
    return error;
}

/* A built kernel may allow a smaller group than its device does, as registers run out. */
static clonx_error *check_built(const struct clx_kernels *k, cl_program program,
                                const Bundle__Kernel *kernel, size_t *group_size)
{
    const struct clx_description *about = &k->device->about;
    cl_int status = CL_SUCCESS;
    cl_kernel handle = clCreateKernel(program, kernel->name, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateKernel");
    size_t limit = 0;
    cl_ulong local_bytes = 0;
    status = clGetKernelWorkGroupInfo(handle, about->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit,
                                      &limit, NULL);
    if (status == CL_SUCCESS)
        status = clGetKernelWorkGroupInfo(handle, about->id, CL_KERNEL_LOCAL_MEM_SIZE,
                                          sizeof local_bytes, &local_bytes, NULL);
    (void)clReleaseKernel(handle);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clGetKernelWorkGroupInfo");
    if (limit > about->max_group_size)
        limit = about->max_group_size;
    if (kernel->any_group_size && limit > 0 && *group_size > limit)
        *group_size = limit;
    return check_fit(k, *group_size, limit, local_bytes);
}

clonx_error *clx_fit_kernel(struct clx_kernels *k, size_t index, cl_program program)
{
    const Bundle__Kernel *kernel = k->bundle->manifest->kernels[index];
    return replace_kernel(k, index, check_built(k, program, kernel, &k->items[index].group_size));
}
