/* The state of one thread's runs. */
#ifndef RUNTIME_SESSION_SESSION_H
#define RUNTIME_SESSION_SESSION_H

#include "runtime/device/lent.h"
#include "runtime/device/mapping.h"
#include "runtime/device/queue.h"
#include "runtime/model/launch.h"
#include "runtime/session/profile.h"

struct clx_port {
    clonx_tensor tensor; /* its `dims` are the ones below */
    int64_t *dims;
    struct clx_memory memory; /* what kernels use */
    struct clx_lent lent;     /* the application's buffer, if it gave one */
    struct clx_mapping mapping;
    bool is_set; /* an input has contents; an output has the memory that the last run wrote */

    /* Of a state's input: as it was when no run was under way. */
    int64_t *settled_dims;
    bool was_set;
    bool is_lost;
};

/* What a session needs to run one form of its model. */
struct clx_form_tables {
    int64_t *sizes; /* of the symbols */
    struct clx_calculator calculator;
    struct clx_memory *arenas;    /* for each of the plan's buffers; only arenas are allocated */
    struct clx_memory **memories; /* for each of the plan's buffers, where it lives */
    struct clx_launch *launches;  /* for each run step */
    struct clx_profile *profile;  /* or NULL */
    bool only_launches; /* the plan has no other steps, so they are bound before the run */
};

/* Why a form cannot do a run. If none can, the last of these that occurred is told. */
enum clx_misfit {
    CLX_FITS,
    CLX_FAILS_GUARD,
    CLX_FAILS_REQUIREMENT,
    CLX_NEEDS_MISSING_FORM
};

struct clonx_session {
    clonx_model *opened; /* the caller's, which it keeps alive */
    clonx_model *model;  /* the present form of that, or of the successor whose plan it runs */
    const clonx_model *running; /* the form of the runs since the last wait */
    struct clx_form_tables *forms;
    struct clx_form_tables *form; /* the present one's */
    enum clx_misfit misfit;       /* of that, to the present run */
    struct clx_queue queue;
    struct clx_watch watch;
    struct clx_port *ports[2]; /* the manifest's inputs and outputs */
    struct clx_memory fault;   /* allocated only if the plan has one */
    uint64_t flush_every;
    uint64_t seed;
    uint64_t next_run;     /* its place in the sequence of draws */
    int64_t launch_count;  /* of the last run */
    int64_t runs_started;  /* since the last wait */
    bool has_advanced;     /* one of those was enqueued whole, so the states have moved on */
    bool draws;            /* random numbers, so some arguments change with every run */
    bool is_bound;         /* the buffers, and such launches, fit the inputs' shapes */
    bool may_block;        /* the caller is going to wait for this run anyway */
    bool has_outputs;      /* the last run has not failed */
    bool plan_has_failed;  /* to build or launch, in the last run */
    bool was_out_of_order; /* in some run: the groups of a chain, so they now draw tickets */
    bool has_mappings;
    bool fault_is_clear;
    atomic_bool is_cancelled;
};

static inline bool clx_uses_lent_buffer(const struct clx_port *port)
{
    return port->lent.handle && port->lent.handle == port->memory.handle;
}

/* In session.c. Moves to the latest model, while no run is under way. Ports keep their contents. */
clonx_error *clx_follow_latest_plan(clonx_session *session);

/* In forms.c. */
typedef clonx_error *(*clx_form_runner)(clonx_session *session, void *context);
/* Calls `run` in one form after another, until it ends for another reason than a misfit. */
clonx_error *clx_try_forms(clonx_session *session, clx_form_runner run, void *context);
void clx_select_form(clonx_session *session, size_t form);
/* Notes that the present form has failed a check, and returns the error to tell in place of
 * `error`. `guard` may be NULL. */
CLX_NEVER_NULL clonx_error *clx_misfit(clonx_session *session, const Bundle__Guard *guard,
                                       const char *message, clonx_error *error);

/* In shape.c. */
/* All that can be checked of the type and shape of one input, or state, without the others.
 * It passes if any form takes it. */
clonx_error *clx_check_shape(const clonx_model *model, size_t input, const clonx_tensor *tensor);
/* Checks the inputs' shapes together, and sets `sizes` and the formulas that follow from them. */
clonx_error *clx_resolve_shapes(clonx_session *session);
/* Sets the outputs' shapes, once the variables that they use have their last values. */
clonx_error *clx_shape_outputs(clonx_session *session);
CLX_NEVER_NULL clonx_error *clx_failed_requirement(const clonx_session *session,
                                                   const char *message);

/* In steps.c. */
/* Makes a launch ready, once the formulas that it uses have their values. */
clonx_error *clx_bind_step(clonx_session *session, size_t index);
/* The two ways through a plan: bound launches, or steps of any kind. */
clonx_error *clx_enqueue_launches(clonx_session *session);
clonx_error *clx_run_steps(clonx_session *session);

/* In run.c. Waits for all that is on the queue, and fails if a kernel reported a fault. */
clonx_error *clx_read_fault(clonx_session *session, cl_command_queue queue);

/* In ports.c. */
void clx_set_dims(struct clx_port *port, const int64_t *dims);
/* Of a caller's memory for the port's elements. */
clonx_error *clx_check_capacity(const struct clx_port *port, const char *noun, uint64_t capacity);
clonx_error *clx_end_mappings(clonx_session *session);
clonx_error *clx_check_overlaps(const clonx_session *session);
clonx_error *clx_reserve_output(clonx_session *session, size_t output, uint64_t bytes);
/* Copies to the application's buffers those outputs that could not be computed there. */
clonx_error *clx_deliver_outputs(clonx_session *session);
/* Waits for the last run, and fails if there is none that succeeded. */
clonx_error *clx_await_outputs(clonx_session *session);

/* In state.c. */
struct clx_port *clx_state_input(const clonx_session *session, size_t state);
/* Whether one of the plan's buffers is the output of a state that grows in place. */
bool clx_is_appended(const clonx_model *model, size_t buffer);
/* Shapes a state that is not set, from the formulas' present values. */
clonx_error *clx_start_state(clonx_session *session, size_t state);
/* Zeroes those states. */
clonx_error *clx_fill_new_states(clonx_session *session);
clonx_error *clx_reserve_state(clonx_session *session, size_t buffer, uint64_t bytes);
/* Makes the outputs of the run that was just enqueued the inputs of the next. */
void clx_advance_states(clonx_session *session);
/* After a wait: keeps what the runs since the last one did to the states, or undoes it. */
void clx_settle_states(clonx_session *session, bool succeeded);

#endif
