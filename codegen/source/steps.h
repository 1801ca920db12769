/* A plan's steps, which the runtime carries out in order: launches, and the host's work between. */
#ifndef CODEGEN_SOURCE_STEPS_H
#define CODEGEN_SOURCE_STEPS_H

#include "codegen/source/kernel.h"

enum step_kind {
    STEP_LAUNCH,
    STEP_READ,    /* the symbol of definition n takes element n of `source` */
    STEP_SET,     /* all the definitions at once */
    STEP_CHECK,   /* the run fails with `message` unless `number` is true */
    STEP_IF,      /* the steps up to the matching end run if `number` is true */
    STEP_WHILE,   /* they repeat while it is */
    STEP_END,     /* of the innermost if or while */
    STEP_RESERVE, /* `target` gets room for `number` bytes */
    STEP_EXTEND,  /* the same, and it keeps its contents */
    STEP_MOVE     /* `target` takes the contents of `source`, which loses them; nothing is copied */
};

struct step {
    enum step_kind kind;
    const struct node *node; /* the variants of a node are consecutive steps */
    const struct launch *launch;
    expr items;
    bool is_for_batches;        /* its indices need to fit only where it runs */
    const struct step *members; /* the launches that a chain stands for */
    int member_count;
    const struct variant *variant; /* of which this is the only launch; or NULL */
    /* Smaller launches that together do this one's work. In a finished plan they also follow it. */
    const struct step *substitutes;
    int substitute_count;
    bool is_substitute;
    const struct definition *definitions;
    int definition_count;
    expr number;
    const struct value *source;
    const struct value *target;
    const char *message;
};

static inline bool step_has_body(const struct step *step)
{
    return step->kind == STEP_IF || step->kind == STEP_WHILE;
}

/* Leaves a launch with no work-items, except at the shapes where the condition holds. */
static inline void restrict_launch(struct graph *g, struct step *step, expr condition)
{
    step->items = expr_select(g, condition, step->items, expr_index(g, 0));
}

struct step_list LIST_OF(struct step);

#endif
