/* The state that plan.c and the files named below share while they write a plan's steps. */
#ifndef CODEGEN_PLAN_PLANNER_H
#define CODEGEN_PLAN_PLANNER_H

#include "codegen/plan/lowering.h"
#include "ir/expr_map.h"

/* What the planner knows of a tensor. */
struct placement {
    const struct value *alias; /* one whose buffer it shares, or NULL */
    bool is_output;
    bool is_pinned;      /* its buffer passes to another, so it must be computed in every run */
    bool is_fixed;       /* a prepare step computes it */
    bool is_appended;    /* the output of a state that grows in place */
    bool is_in_place;    /* what that starts from, which its buffer holds already */
    bool has_room;       /* a step has seen to that */
    bool is_read_late;   /* by a node that a later one has absorbed */
    struct value *stack; /* the stack that it is a part of, or NULL */
    expr counter;        /* of a stack: which part is being computed */
    bool is_filled;      /* of a stack: some step writes that part */
    const struct value *carried; /* the value that it replaces in the next iteration */
    int readers;                 /* nodes */
};

enum {
    MOST_JOINED_MAPS = 8
};

/* The last launch, and the variants in it, from which it is written again to take in the next. */
struct joinable {
    const struct launch *launch; /* or NULL */
    int count;
    struct variant members[MOST_JOINED_MAPS];
    const struct prologue *prologue; /* that the first has taken in, or NULL */
};

struct planner {
    struct generator gen;
    struct plan *plan;
    LIST(struct placement *) placements; /* by value id */
    const struct node **partners;        /* by moment: an IF's ELSE, and a LOOP's REPEAT */
    int depth;                           /* of regions */
    struct expr_map packings;            /* from a hash of a prepare step to 1 + its position */
    struct expr_map index_bounds;        /* those in the plan's list */
    bool is_trial;
    bool has_substitutes;
    struct joinable previous;
};

struct placement *placement_of(struct planner *p, const struct value *value);
/* The one value that stands for all that share a buffer with this one. */
const struct value *buffer_owner(struct planner *p, const struct value *value);
void share_buffer(struct planner *p, const struct value *a, const struct value *b);
void add_run_step(struct planner *p, struct step step);
/* Adds a STEP_RESERVE or STEP_EXTEND, unless the value has had one. */
void make_room(struct planner *p, enum step_kind kind, const struct node *node,
               const struct value *value);
void make_room_for_results(struct planner *p, const struct step *step);
expr fits_in_int(struct graph *g, expr bound);
/* Plans a map that the planner has just appended to the graph. */
void plan_last_node(struct planner *p);

/* In appends.c. */
void survey_appends(struct planner *p);
/* Adapts a kernel's node to the states that grow in place. False if it is left with no work. */
bool fit_into_states(struct planner *p, struct problem *problem);

/* In regions.c. */
void survey_controls(struct planner *p);
void plan_control(struct planner *p, const struct node *node);
/* Adapts a kernel's node to the control nodes round it. False if that leaves it nothing to do. */
bool fit_into_regions(struct planner *p, struct node *node);

/* In join_launches.c. Merges the previous launch into the variant's `step`, where that pays. */
void join_with_previous(struct planner *p, const struct variant *variant, struct step *step);

/* In substitutes.c. A launch that does the work of two is replaced by those two. */
void join_substitutes(struct planner *p, const struct step *first, const struct step *second,
                      struct step *joined);
/* Puts each launch's substitutes after it. Call this once all other steps are there. */
void add_substitutes(struct planner *p);

/* In share_kernels.c. Lets run steps whose kernels differ only in a few numbers use one kernel. */
void share_kernels(struct planner *p);

/* In device_loops.c. Gives each loop with a small body a kernel that runs many iterations. */
void run_loops_on_device(struct planner *p);

/* In chains.c. Call this once all the steps are there. */
void chain_launches(struct planner *p);

/* In load_time.c. Returns true if the step now runs at load, or an equal one already did. */
bool move_to_load_time(struct planner *p, const struct step *step, bool is_helper);

/* In memory.c. Gives every tensor of the steps a buffer. Call this last. */
void assign_buffers(struct planner *p);

struct tensor_uses {
    const struct step *step;
    int next;
};

/* NULL after the last. */
const struct value *next_tensor(struct tensor_uses *uses);

#endif
