/* A plan's kernels on the device. Those that only other shapes or untaken branches use are built
 * when a run first needs them; any thread may ask. */
#ifndef RUNTIME_MODEL_KERNELS_H
#define RUNTIME_MODEL_KERNELS_H

#include "runtime/bundle/bundle.h"
#include "runtime/device/device.h"

struct clx_kernel {
    atomic_bool is_built; /* then the next two are set, and stay as they are */
    cl_program program;
    size_t group_size;
    bool is_wanted; /* by the build in progress */
    size_t piece;   /* of that build */
};

struct clx_kernels {
    const clonx_device *device;
    const struct clx_bundle *bundle;
    const Bundle__Plan *plan;
    clonx_model_options options;
    struct clx_text cache_dir; /* the options' */
    struct clx_mutex *building;
    struct clx_kernel *items; /* for each of the manifest's */
    size_t used;              /* by the plan */
    atomic_size_t built;
    bool from_cache; /* all that were built at first */
};

/* Builds what typical shapes need, or all; unless `will_run`, only what loading needs. Needs
 * clx_kernels_close() even if it fails. */
clonx_error *clx_kernels_open(struct clx_kernels *kernels, const clonx_device *device,
                              const struct clx_bundle *bundle, const Bundle__Plan *plan,
                              const clonx_model_options *options, bool will_run);
/* Sees that a run step's kernel is built. If it is not, the later steps' that a run with these
 * formulas' values will need are built with it. */
clonx_error *clx_kernels_provide(struct clx_kernels *kernels, size_t step,
                                 const union clx_value *values);
void clx_kernels_close(struct clx_kernels *kernels);

/* CLONX_NO_PLAN if more of something is needed than the device allows. */
clonx_error *clx_check_limit(const char *what, uint64_t needed, uint64_t allowed);

#endif
