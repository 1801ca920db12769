/* The state of one thread's runs. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include "runtime/launch.h"
#include "runtime/profile.h"

struct clx_port {
    clonx_tensor tensor; /* its `dims` are the ones below */
    int64_t *dims;
    struct clx_memory memory;
    bool is_set; /* of an input */
};

struct clonx_session {
    clonx_model *model;
    cl_command_queue queue;
    struct clx_profile *profile;  /* or NULL */
    struct clx_port *ports[2];    /* by kind of port */
    struct clx_memory *arenas;    /* for each of the plan's buffers; only arenas are allocated */
    struct clx_memory fault;      /* allocated only if the plan has one */
    struct clx_memory **memories; /* for each of the plan's buffers, where it lives */
    struct clx_launch *launches;  /* for each run step */
    int64_t *sizes;               /* of the symbols */
    struct clx_calculator calculator;
    int64_t launch_count; /* of the last run */
    bool only_launches;   /* the plan has no other steps, so they are bound before the run */
    bool is_bound;        /* the buffers, and such launches, fit the inputs' shapes */
    bool is_running;      /* a run was enqueued and not yet waited for */
    bool has_outputs;     /* the last run has not failed */
    bool fault_is_clear;
};

/* All that can be checked of one input without the others. */
clonx_error *clx_check_input(const clonx_model *model, int32_t index, const clonx_tensor *tensor);
/* Checks the inputs' shapes together, and sets `sizes` and the formulas that follow from them. */
clonx_error *clx_resolve_shapes(clonx_session *session);
/* Sets the outputs' shapes, once the variables that they use have their last values. */
clonx_error *clx_shape_outputs(clonx_session *session);
CLX_NEVER_NULL clonx_error *clx_failed_requirement(const clonx_session *session,
                                                   const char *message);
/* The two ways through a plan: bound launches, or steps of any kind. */
clonx_error *clx_enqueue_launches(clonx_session *session);
clonx_error *clx_run_steps(clonx_session *session);
/* Waits for all that is enqueued, and fails if a kernel reported a fault. */
clonx_error *clx_read_fault(const clonx_session *session);
/* Waits for the last run, and fails if there is none that succeeded. */
clonx_error *clx_await_outputs(clonx_session *session);

#endif
