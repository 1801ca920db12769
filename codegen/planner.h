/* The state that plan.c, regions.c and load_time.c share while they write a plan's steps. */
#ifndef CODEGEN_PLANNER_H
#define CODEGEN_PLANNER_H

#include "codegen/kernels/kernels.h"
#include "codegen/plan.h"
#include "ir/expr_map.h"

/* What the planner knows of a tensor. */
struct placement {
    const struct value *alias; /* one whose buffer it shares, or NULL */
    bool is_output;
    bool is_pinned;      /* its buffer passes to another, so it must be computed in every run */
    bool is_fixed;       /* a prepare step computes it */
    bool has_room;       /* a step has seen to that */
    struct value *stack; /* the stack that it is a part of, or NULL */
    expr counter;        /* of a stack: which part is being computed */
    bool is_filled;      /* of a stack: some step writes that part */
    const struct value *carried;       /* the value that it replaces in the next iteration */
    const struct attention *attention; /* the fused one whose scores, weights or result it is */
};

struct planner {
    struct generator gen;
    struct plan *plan;
    LIST(struct placement *) placements; /* by value id */
    const struct node **partners;        /* by moment: an IF's ELSE, and a LOOP's REPEAT */
    int depth;                           /* of regions */
    struct expr_map packings;            /* from a hash of a prepare step to 1 + its position */
    struct expr_map index_bounds;        /* those in the plan's list */
};

struct placement *placement_of(struct planner *p, const struct value *value);
/* The one value that stands for all that share a buffer with this one. */
const struct value *buffer_owner(struct planner *p, const struct value *value);
void share_buffer(struct planner *p, const struct value *a, const struct value *b);
void add_run_step(struct planner *p, struct step step);
/* Adds a STEP_RESERVE or STEP_EXTEND, unless the value has had one. */
void make_room(struct planner *p, enum step_kind kind, const struct node *node,
               const struct value *value);
/* Plans the nodes that have been appended to the graph, and takes them out of it. */
void plan_helpers(struct planner *p);

/* In codegen/regions.c. */
/* Call this first, with every node. */
void survey_controls(struct planner *p, struct node *const *nodes, int count);
void plan_control(struct planner *p, const struct node *node);
/* Adapts a kernel's node to the control nodes round it. False if that leaves it nothing to do. */
bool fit_into_regions(struct planner *p, struct node *node);

/* In codegen/load_time.c. True if the step has become a prepare step, or one does its work. */
bool move_to_load_time(struct planner *p, const struct step *step, bool is_helper);

#endif
