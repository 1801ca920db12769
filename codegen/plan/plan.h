/* A plan is one target's way to run the graph: a list of steps, and the buffers that they use. */
#ifndef CODEGEN_PLAN_PLAN_H
#define CODEGEN_PLAN_PLAN_H

#include "codegen/source/steps.h"
#include "codegen/target/target.h"
#include "codegen/tile/schedule.h"
#include "ir/verify.h"

enum buffer_kind {
    INPUT_BUFFER,
    OUTPUT_BUFFER,
    WEIGHT_BUFFER,
    PACKED_BUFFER,
    ARENA_BUFFER,
    FAULT_BUFFER,
    COUNTER_BUFFER
};

struct buffer {
    enum buffer_kind kind;
    int port;                   /* inputs and outputs */
    const struct value *weight; /* weights */
    expr bytes;                 /* before the run; steps may make it larger */
};

struct plan_request {
    const struct target *target;
    int64_t piece_bytes; /* if not 0, larger weights are read in pieces of about this size */
    /* If not NULL, a schedule for each of the graph's nodes, or NULL for the cost model's. */
    const struct schedule *const *tuned;
    const struct schedule *forced; /* for tests: every node that this schedule fits gets it */
    /* For the tuner: no launch does another node's work, and only the typical shapes are served. */
    bool is_trial;
    bool has_substitutes;                 /* see substitutes.c */
    const struct pass_observer *observer; /* or NULL */
    struct arena *arena;                  /* for the plan; NULL for the graph's */
};

struct plan {
    struct graph *g; /* the lowered copy, to which its steps' expressions and tensors belong */
    const struct target *target;
    const char *device;       /* the one that it is tuned for, or NULL */
    bool has_pieces;          /* it reads large weights in pieces */
    struct step_list prepare; /* once, when the model is loaded */
    struct step_list run;
    int nesting;                  /* of the deepest if or while */
    struct expr_list indices_fit; /* conditions on the inputs' shapes, for 32-bit indices */
    LIST(struct buffer) buffers;
    int *buffer_of; /* by value id */
    int fault_buffer;
    int counter_buffer;
};

/* Leaves the graph as it was. NULL only if the observer stops it, or a pass has a fault. */
struct plan *make_plan(const struct graph *original, const struct plan_request *request,
                       struct error *err);
expr value_bytes(struct graph *g, const struct value *value);

#endif
