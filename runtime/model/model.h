/* A model is a bundle that is loaded on a device: the chosen plan, its kernels and its weights.
 * Once it is open, it changes only by building more kernels or by falling back to another plan. */
#ifndef RUNTIME_MODEL_MODEL_H
#define RUNTIME_MODEL_MODEL_H

#include "runtime/bundle/bundle.h"
#include "runtime/device/memory.h"
#include "runtime/model/fallback.h"
#include "runtime/model/limits.h"

/* Why a plan was passed over, and how its trials went. */
struct clx_rejection {
    clonx_error *reason;      /* NULL if it was not */
    bool has_failed;          /* it was tried and failed, rather than ruled out beforehand */
    struct clx_text verdicts; /* JSON objects, with commas between */
};

/* Each later form of a bundle is a clonx_model too, which the first form owns. Only its `first`,
 * `device`, `bundle`, `plan`, `kernels` and `memories` are set. */
struct clonx_model {
    atomic_int references;
    clonx_model *first;
    clonx_model **forms; /* all of them, starting with `first` */
    size_t form_count;
    atomic_bool needs_tickets; /* see ARGUMENT_BY_TICKET in runtime/bundle.proto */
    clonx_device *device;
    struct clx_bundle bundle;
    bool bundle_from_cache;
    const Bundle__Plan *plan;
    struct clx_rejection *rejections; /* for each plan */
    struct clx_fallback fallback;
    struct clx_kernels kernels;
    /* One for each of the plan's buffers. Only those that sessions share are allocated. */
    struct clx_memory *memories;
    clonx_tensor *ports[2]; /* the manifest's inputs and outputs, as clonx_model_port gives them */
    int64_t *port_dims;
};

/* Reads a bundle and makes a model of it, which has no plan yet. */
clonx_error *clx_create_model(clonx_device *device, const struct clx_origin *origin,
                              const clonx_model_options *options, clonx_model **result);
/* Makes the model ready to run. */
clonx_error *clx_load_model(clonx_model *model, const clonx_model_options *options);
/* Returns NULL if the plan is meant for this kind of device, and otherwise the reason why not. */
clonx_error *clx_check_suits(const Bundle__Plan *plan, const struct clx_description *about);
/* Takes the first plan that suits the device and loads there, skipping those that have failed
 * before. It sets `plan`, `rejections`, `kernels` and `memories`. */
clonx_error *clx_choose_plan(clonx_model *model, const clonx_model_options *options);
/* In trial.c. Gives the plan's rejection a reason if it fails one of its `trials`, now or as the
 * cache remembers. */
void clx_judge_plan(const clonx_model *model, size_t position, const clonx_model_options *options);
/* Runs a kernel that is built, as `self_checks` in runtime/bundle.proto describes. */
clonx_error *clx_run_self_check(const clonx_model *model, uint32_t kernel);
/* Uploads a form's weights and runs its prepare steps, which fills its `memories`. */
clonx_error *clx_load_weights(clonx_model *model);
/* Both apply to all of the model's forms. */
void clx_unload_weights(clonx_model *model);
void clx_close_kernels(clonx_model *model);

/* How many inputs or outputs the manifest has, those of states included. */
size_t clx_port_count(const clonx_model *model, int32_t kind);
/* The manifest's ports of one kind; a state is described by its input. */
Bundle__Port *const *clx_ports(const clonx_model *model, int32_t kind);
clonx_error *clx_check_port(const clonx_model *model, int32_t kind, int32_t index);
/* Whether any of its forms has random operators. */
bool clx_draws(const clonx_model *model);
/* No dimension may be negative. The result saturates instead of overflowing. */
uint64_t clx_tensor_bytes(const clonx_tensor *tensor);

#endif
