/* One target's way to run the graph: steps in order, and the buffers that they use. */
#ifndef CODEGEN_PLAN_PLAN_H
#define CODEGEN_PLAN_PLAN_H

#include "codegen/source/steps.h"
#include "codegen/target/target.h"
#include "codegen/tile/schedule.h"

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

struct plan {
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

/* `forced` may be NULL. Leaves the graph's nodes as they were. In codegen/plan/plan.c. */
struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced);
/* The same with tuned schedules: one for each of the graph's nodes, or NULL for the cost model's.
 */
struct plan *plan_with_schedules(struct graph *g, const struct target *target,
                                 const struct schedule *const *schedules);
/* The same, but no launch does another node's work, so that each can be timed. */
struct plan *plan_nodes_apart(struct graph *g, const struct target *target,
                              const struct schedule *const *schedules);
/* Gives every tensor of the steps a buffer. `owners` has, by value id, the id of the one value that
 * stands for all that must share it. In codegen/plan/memory.c. */
void assign_buffers(struct graph *g, struct plan *plan, const int *owners);
expr value_bytes(struct graph *g, const struct value *value);

#endif
