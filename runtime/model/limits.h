/* Fits kernels to a device's limits. One that exceeds them takes a smaller form if it has one: its
 * steps' substitutes (see runtime/bundle.proto), or smaller groups if it takes any size. */
#ifndef RUNTIME_MODEL_LIMITS_H
#define RUNTIME_MODEL_LIMITS_H

#include "runtime/model/kernels.h"

/* Fails with CLONX_NO_PLAN if a plan needs more of something than the device allows. */
clonx_error *clx_check_limit(const char *what, uint64_t needed, uint64_t allowed);

/* Both fail if a kernel is too large and has no smaller form. The first goes by the device's limits
 * before any build, as a driver may refuse a whole program for one such kernel. The second asks
 * about a kernel that is built. */
clonx_error *clx_replace_oversized(struct clx_kernels *kernels);
clonx_error *clx_fit_kernel(struct clx_kernels *kernels, size_t index, cl_program program);

/* Whether the steps that launch the kernel take their substitutes instead. */
bool clx_is_replaced(const struct clx_kernels *kernels, size_t kernel);
size_t clx_group_size(const struct clx_kernels *kernels, size_t kernel);
/* Gives a kernel a smaller form, now that it has failed with `cause` in groups of that size.
 * Returns false if it has none. */
bool clx_shrink_kernel(const struct clx_kernels *kernels, size_t kernel, size_t group_size,
                       const clonx_error *cause);

#endif
