/* Builds a plan's kernels for the device. Kernels that only untypical shapes or untaken branches
 * use are built when a run first needs them, on whichever thread that is. */
#ifndef RUNTIME_MODEL_KERNELS_H
#define RUNTIME_MODEL_KERNELS_H

#include "runtime/bundle/bundle.h"
#include "runtime/device/device.h"
#include "runtime/model/dispatchers.h"

struct clx_kernel {
    const Bundle__Step *step; /* one that launches it, or NULL */
    double bytes_touched;     /* by all its launches together; infinite if runs launch it */
    atomic_bool is_built;     /* then the next three are set, and stay as they are */
    cl_program program;
    size_t group_size;
    struct clx_dispatcher dispatcher;
    bool is_essential; /* some step that launches it has no substitutes, or is one */
    bool is_planned;   /* some step that launches it is no substitute */
    /* Why it is too large for the device, or NULL. Once set, this stays. Its steps then take their
     * substitutes, or smaller groups if it takes any size. */
    clonx_error *_Atomic excess;
    bool is_wanted; /* by the build in progress */
    size_t piece;   /* which of that build's programs holds it */
    bool is_likely; /* to be launched soon after that build */
};

struct clx_kernels {
    const clonx_device *device;
    const struct clx_bundle *bundle;
    const Bundle__Plan *plan;
    clonx_model_options options;
    struct clx_text cache_dir; /* our copies of these two in `options` */
    struct clx_text command;
    struct clx_mutex *building;
    struct clx_kernel *items; /* one for each kernel of the manifest */
    /* For each kernel, twice the number of its batch, plus its `is_likely`; 0 if it has none. */
    uint32_t *batches;
    struct clx_text record; /* their path in the cache: see batches.h */
    size_t used;            /* how many of those the plan uses */
    size_t replaced_in_builds;
    atomic_size_t built;
    atomic_size_t from_bundle; /* how many of those came as binaries in the bundle */
    bool from_cache;           /* everything that was built on opening came from the cache */
};

/* Which kernels opening builds, unless the options or the device call for all of them. */
enum clx_readiness {
    CLX_READY_TO_LOAD,    /* those that load the weights */
    CLX_READY_TO_CHECK,   /* also the plan's self-checks */
    CLX_READY_FOR_TYPICAL /* also those that the typical shapes need */
};

/* Call clx_kernels_close() even if it fails. */
clonx_error *clx_kernels_open(struct clx_kernels *kernels, const clonx_device *device,
                              const struct clx_bundle *bundle, const Bundle__Plan *plan,
                              const clonx_model_options *options, enum clx_readiness readiness);
/* Makes sure that the kernels that load the weights are built. */
clonx_error *clx_kernels_provide_for_loading(struct clx_kernels *kernels);
/* Makes sure that a run step's kernel is built, unless it is replaced. If it must be built now, so
 * are those of the later steps that a run with these values of the formulas will need. */
clonx_error *clx_kernels_provide(struct clx_kernels *kernels, size_t step,
                                 const union clx_value *values);
void clx_kernels_close(struct clx_kernels *kernels);
/* Appends the source of a program that holds the listed kernels, and gives them their dispatchers.
 */
void clx_print_program(struct clx_text *source, struct clx_kernels *kernels,
                       const Bundle__Program *program);

#endif
