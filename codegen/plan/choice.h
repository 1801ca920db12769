/* Which plans a bundle gets, and in which order. A device takes the first that suits it. */
#ifndef CODEGEN_PLAN_CHOICE_H
#define CODEGEN_PLAN_CHOICE_H

#include "codegen/plan/plan.h"

/* Schedules that were measured on one device. */
struct tuning {
    const char *device;
    const struct target *target;
    const struct schedule **schedules; /* for each of the graph's nodes; NULL for the usual one */
    int form;                          /* the graph's position among the forms that have one */
};

/* As much of one device as decides which targets suit it. */
struct device_traits {
    const char *name;
    enum device_kind kind; /* ANY_DEVICE if only the plans for any will do */
    const char *family;
    const char *matrix_units; /* their extensions, with spaces between */
    int vector_width;
};

struct codegen_options {
    LIST(const char *) targets;         /* none means all */
    LIST(struct tuning) tunings;        /* each adds a plan, just before its target's own */
    const struct device_traits *device; /* leaves out the plans that it would not take; or NULL */
    bool best_plan_only;                /* and then all but the first */
};

struct plan_list LIST_OF(struct plan *);

bool codegen_wants_target(const struct graph *g, const struct codegen_options *options,
                          const struct target *target);
/* One form of a model, and all that planning it takes. */
struct planning {
    const struct graph *g;
    int form; /* its position among the forms that have a graph */
    const struct codegen_options *options;
    const struct pass_observer *observer; /* or NULL */
    struct error *err;
    struct plan_list plans;
};

/* Both set `p->plans`. The first form's decide which devices the bundle serves, and each later form
 * gets a plan like each of those. */
bool choose_plans(struct planning *p);
bool match_plans(struct planning *p, const struct plan_list *first);

#endif
