/* The state of one thread's runs. */
#ifndef RUNTIME_SESSION_H
#define RUNTIME_SESSION_H

#include "runtime/launch.h"

struct clx_port {
    clonx_tensor tensor; /* its `dims` are the ones below */
    int64_t *dims;
    struct clx_memory memory;
    bool is_set; /* of an input */
};

struct clonx_session {
    clonx_model *model;
    cl_command_queue queue;
    bool profile;
    struct clx_port *ports[2];    /* by kind of port */
    struct clx_memory *arenas;    /* for each of the plan's buffers; only arenas are allocated */
    struct clx_memory fault;      /* allocated only if the plan has one */
    struct clx_memory **memories; /* for each of the plan's buffers, where it lives */
    struct clx_launch *launches;  /* for each run step */
    int64_t *sizes;               /* of the symbols */
    union clx_value *values;      /* of the formulas */
    bool is_bound;                /* the launches fit the inputs' shapes */
    bool is_running;              /* a run was enqueued and not yet waited for */
    bool has_outputs;             /* the last run has not failed */
    bool fault_is_clear;
};

/* All that can be checked of one input without the others. */
clonx_error *clx_check_input(const clonx_model *model, int32_t index, const clonx_tensor *tensor);
/* Checks the inputs' shapes together, and sets `sizes`, `values` and the outputs' shapes. */
clonx_error *clx_resolve_shapes(clonx_session *session);
/* Waits for the last run, and fails if there is none that succeeded. */
clonx_error *clx_await_outputs(clonx_session *session);

#endif
