/* A session holds everything that changes from run to run: the queue, the inputs and outputs, the
 * intermediate buffers and the kernels' arguments. One thread uses it at a time. */
#ifndef RUNTIME_SESSION_SESSION_H
#define RUNTIME_SESSION_SESSION_H

#include "runtime/device/lent.h"
#include "runtime/device/mapping.h"
#include "runtime/device/queue.h"
#include "runtime/model/relay.h"
#include "runtime/session/profile.h"

struct clx_port {
    clonx_tensor tensor; /* its `dims` are the ones below */
    int64_t *dims;
    struct clx_memory memory; /* what kernels use */
    struct clx_lent lent;     /* the application's buffer, if it gave one */
    struct clx_mapping mapping;
    bool is_set; /* an input has contents; an output has the memory that the last run wrote */

    /* A wait costs more than copying a small tensor twice. So if the application keeps copying one,
     * it goes through `staging` in the run's own queue, and shares the run's wait. */
    struct clx_mapping staging;
    bool was_copied; /* an input ever; an output since the last run */
    bool is_staged;  /* `staging` holds the last run's output */

    /* For a state's input: its shape and `is_set` after the last wait, which a failed run
     * restores. */
    int64_t *settled_dims;
    bool was_set;
    bool is_lost; /* a failure among several enqueued runs left nothing to roll back to */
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

/* Why a form cannot do a run. If no form can, the error reported is that with the highest of
 * these. */
enum clx_misfit {
    CLX_FITS,
    CLX_FAILS_GUARD,
    CLX_FAILS_REQUIREMENT,
    CLX_NEEDS_MISSING_FORM
};

struct clonx_session {
    clonx_model *opened;        /* the model that the caller gave, which the session keeps alive */
    clonx_model *model;         /* the current form of that model, or of its successor */
    const clonx_model *running; /* the form of the runs since the last wait */
    struct clx_form_tables *forms;
    struct clx_form_tables *form; /* the current form's entry in `forms` */
    enum clx_misfit misfit;       /* why that form does not fit the current run */
    struct clx_queue queue;
    struct clx_watch watch;
    struct clx_relay relay;    /* empty between runs */
    struct clx_port *ports[2]; /* the manifest's inputs and outputs */
    struct clx_memory fault;   /* allocated only if the plan has one */
    uint64_t flush_every;
    uint64_t seed;
    uint64_t next_run;     /* its number in the sequence of random draws */
    int64_t launch_count;  /* of the last run */
    int64_t runs_started;  /* since the last wait */
    bool has_advanced;     /* one of those was fully enqueued, so the states have moved on */
    bool draws;            /* it draws random numbers, so arguments change with every run */
    bool is_bound;         /* buffers and launches are set up for the inputs' shapes */
    bool may_block;        /* the caller is going to wait for this run anyway */
    bool has_outputs;      /* the last run has not failed */
    bool is_predicted;     /* the outputs have their shapes for the next run */
    bool plan_has_failed;  /* a kernel failed to build or to launch in the last run */
    bool was_out_of_order; /* a chain's work-groups once started out of order */
    bool is_replacing;     /* the substitutes of the step that was last bound are to run */
    bool has_mappings;
    bool fault_is_clear;
    atomic_bool is_cancelled;
};

static inline bool clx_uses_lent_buffer(const struct clx_port *port)
{
    return port->lent.handle && port->lent.handle == port->memory.handle;
}

/* In session.c. Moves the session to its model's latest successor (see runtime/model/fallback.h).
 * No run may be under way. Ports keep their contents. */
clonx_error *clx_follow_latest_plan(clonx_session *session);

/* In forms.c. */
typedef clonx_error *(*clx_form_runner)(clonx_session *session, void *context);
/* Calls `run` on one form after another, until it succeeds or fails for a reason other than that
 * the form does not fit. If the model then gets more forms, the session moves on to those. */
clonx_error *clx_try_forms(clonx_session *session, clx_form_runner run, void *context);
void clx_select_form(clonx_session *session, size_t form);
/* Records that the current form has failed a check, and returns the error to report instead of
 * `error`. `guard` is NULL if the check is the model's own requirement. */
CLX_NEVER_NULL clonx_error *clx_misfit(clonx_session *session, const Bundle__Guard *guard,
                                       const char *message, clonx_error *error);

/* In shape.c. */
/* Checks the type and shape of one input or state, as far as is possible without the other inputs.
 * It passes if any form accepts the tensor. */
clonx_error *clx_check_shape(const clonx_model *model, size_t input, const clonx_tensor *tensor);
/* Checks the inputs' shapes together, and sets `sizes` and the formulas that follow from them. */
clonx_error *clx_resolve_shapes(clonx_session *session);
/* Sets the outputs' shapes, once the variables that they use have their last values. */
clonx_error *clx_shape_outputs(clonx_session *session);
CLX_NEVER_NULL clonx_error *clx_failed_requirement(const clonx_session *session,
                                                   const char *message);

/* In steps.c. */
/* Sets a launch's grid and arguments. Call this for the steps in their order. */
clonx_error *clx_bind_step(clonx_session *session, size_t index);
/* With state or random draws, each run has new arguments. Each launch is then bound just before it
 * is enqueued, so that the device need not wait for them all. */
bool clx_binds_every_run(const clonx_session *session);
/* The two ways to run a plan. The first is for a plan that has only launches, which are otherwise
 * bound already. The second interprets steps of any kind. */
clonx_error *clx_enqueue_launches(clonx_session *session);
clonx_error *clx_run_steps(clonx_session *session);

/* In run.c. Waits for all that is on the queue, and fails if a kernel reported a fault. */
clonx_error *clx_read_fault(clonx_session *session, cl_command_queue queue);

/* In ports.c. */
void clx_set_dims(struct clx_port *port, const int64_t *dims);
/* Checks that the caller's memory, of `capacity` bytes, can hold the port's elements. */
clonx_error *clx_check_capacity(const struct clx_port *port, const char *noun, uint64_t capacity);
/* Call it when the session has other plans, whose kernels may not be able to use a lent output. */
void clx_review_outputs(clonx_session *session);
clonx_error *clx_end_mappings(clonx_session *session);
clonx_error *clx_check_overlaps(const clonx_session *session);
clonx_error *clx_reserve_output(clonx_session *session, size_t output, uint64_t bytes);
/* Copies to the application's buffers those outputs that could not be computed there. */
clonx_error *clx_deliver_outputs(clonx_session *session);
/* If the caller is going to wait for the run, has the small outputs that it read after the last one
 * follow the run to the host. */
clonx_error *clx_stage_outputs(clonx_session *session);
/* Waits for the last run, and fails if there is none that succeeded. */
clonx_error *clx_await_outputs(clonx_session *session);

/* In state.c. */
struct clx_port *clx_state_input(const clonx_session *session, size_t state);
/* Whether one of the plan's buffers is the output of a state that grows in place. */
bool clx_is_appended(const clonx_model *model, size_t buffer);
/* Gives a state that is not set its initial shape, from the formulas' current values. */
clonx_error *clx_start_state(clonx_session *session, size_t state);
/* Fills the states that were just started with zeros. */
clonx_error *clx_fill_new_states(clonx_session *session);
clonx_error *clx_reserve_state(clonx_session *session, size_t buffer, uint64_t bytes);
/* Makes the outputs of the run that was just enqueued the inputs of the next. */
void clx_advance_states(clonx_session *session);
/* Called after a wait. It commits what the runs since the last wait did to the states, or rolls it
 * back if they failed. */
void clx_settle_states(clonx_session *session, bool succeeded);

#endif
