/* A bundle on a device. Once it is open, only more kernels may get built. */
#ifndef RUNTIME_MODEL_MODEL_H
#define RUNTIME_MODEL_MODEL_H

#include "runtime/bundle/bundle.h"
#include "runtime/device/memory.h"
#include "runtime/model/fallback.h"
#include "runtime/model/kernels.h"

/* Why a plan was passed over. */
struct clx_rejection {
    clonx_error *reason; /* NULL if it was not */
    bool has_failed;     /* it was tried */
};

/* Each later form of a bundle is a model too, which the first owns. It has only `first`, `device`,
 * `bundle`, `plan`, `kernels` and `memories`. */
struct clonx_model {
    atomic_int references;
    clonx_model *first;
    clonx_model **forms; /* from `first` on */
    size_t form_count;
    atomic_bool needs_tickets; /* see ARGUMENT_BY_TICKET in runtime/bundle.proto */
    clonx_device *device;
    struct clx_bundle bundle;
    const Bundle__Plan *plan;
    struct clx_rejection *rejections; /* for each plan */
    struct clx_fallback fallback;
    struct clx_kernels kernels;
    struct clx_memory
        *memories;          /* for each of the plan's buffers; only shared ones are allocated */
    clonx_tensor *ports[2]; /* the manifest's inputs and outputs, as clonx_model_port gives them */
    int64_t *port_dims;
};

/* Takes over the bundle. NULL if there is no memory. */
clonx_model *clx_create_model(clonx_device *device, struct clx_bundle *bundle);
/* Makes it ready to run. The bundle came from the path or the bytes, and the other is NULL. */
clonx_error *clx_load_model(clonx_model *model, const char *path, const void *bytes,
                            const clonx_model_options *options);
/* NULL if the plan is meant for such a device. */
clonx_error *clx_check_suits(const Bundle__Plan *plan, const struct clx_description *about);
/* Sets `plan`, `rejections`, `kernels` and `memories`. It skips the plans that have failed. */
clonx_error *clx_choose_plan(clonx_model *model, const clonx_model_options *options);
/* Runs a kernel that is built, as `self_checks` in runtime/bundle.proto describes. */
clonx_error *clx_run_self_check(const clonx_model *model, uint32_t kernel);
/* Uploads a form's weights and runs its prepare steps, which fills its `memories`. */
clonx_error *clx_load_weights(clonx_model *model);
/* Both are for all of its forms. */
void clx_unload_weights(clonx_model *model);
void clx_close_kernels(clonx_model *model);

/* How many inputs or outputs the manifest has, those of states included. */
size_t clx_port_count(const clonx_model *model, int32_t kind);
/* The manifest's ports of one kind; a state is described by its input. */
Bundle__Port *const *clx_ports(const clonx_model *model, int32_t kind);
clonx_error *clx_check_port(const clonx_model *model, int32_t kind, int32_t index);
/* The symbol that the formula is, or NULL. */
const Bundle__Symbol *clx_as_symbol(const Bundle__Manifest *manifest, uint32_t formula);
/* Of a tensor with no negative dimension. Saturates. */
uint64_t clx_tensor_bytes(const clonx_tensor *tensor);

#endif
