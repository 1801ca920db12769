/* Decides which plans a bundle gets. */
#ifndef CODEGEN_PLAN_CHOICE_H
#define CODEGEN_PLAN_CHOICE_H

#include "codegen/codegen.h"
#include "codegen/plan/plan.h"

struct plan_list {
    struct plan **items;
    int count;
    int capacity;
};

/* Best first. It may leave the graph with its weights in pieces. */
struct plan_list choose_plans(struct graph *g, const struct codegen_options *options);
/* The same for a later form, which gets a plan for each of the first form's. */
struct plan_list match_plans(struct graph *g, int form, const struct codegen_options *options,
                             struct plan_list first);

#endif
