/* A bundle on a device. Nothing in it changes once it is open. */
#ifndef RUNTIME_MODEL_H
#define RUNTIME_MODEL_H

#include "runtime/bundle.h"
#include "runtime/memory.h"
#include "runtime/program.h"

struct clonx_model {
    atomic_int references;
    clonx_device *device;
    struct clx_bundle bundle;
    const Bundle__Plan *plan;
    clonx_error **rejections; /* for each plan, why it was passed over, or NULL */
    struct clx_program program;
    size_t *group_sizes; /* for each kernel that the plan uses */
    struct clx_memory
        *memories;          /* for each of the plan's buffers; only shared ones are allocated */
    clonx_tensor *ports[2]; /* by kind of port, as clonx_model_port gives them */
    int64_t *port_dims;
};

/* Sets `plan`, `rejections`, `program` and `group_sizes`. */
clonx_error *clx_choose_plan(clonx_model *model, const clonx_model_options *options);
/* Runs a kernel of the model's program, as `self_checks` in runtime/bundle.proto describes. */
clonx_error *clx_run_self_check(const clonx_model *model, const Bundle__Kernel *kernel);
/* Uploads the weights and runs the prepare steps, which fills `memories`. */
clonx_error *clx_load_weights(clonx_model *model);

/* The manifest's ports of one kind. */
Bundle__Port *const *clx_ports(const clonx_model *model, int32_t kind);
clonx_error *clx_check_port(const clonx_model *model, int32_t kind, int32_t index);
/* The symbol that the formula is, or NULL. */
const Bundle__Symbol *clx_as_symbol(const Bundle__Manifest *manifest, uint32_t formula);
/* Of a tensor with no negative dimension. Saturates. */
uint64_t clx_tensor_bytes(const clonx_tensor *tensor);

#endif
