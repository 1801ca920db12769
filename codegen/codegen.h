/* Turns an optimised graph into a bundle: one copy of the weights and a plan for each target. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "base/files.h"
#include "codegen/target/target.h"
#include "ir/form.h"

/* Schedules that were measured on one device. */
struct tuning {
    const char *device;
    const struct target *target;
    const struct schedule **schedules; /* for each of the graph's nodes; NULL for the usual one */
    int form;                          /* the graph's position among the forms that have one */
};

struct codegen_options {
    LIST(const char *) targets; /* none means all */
    /* If not NULL, replaces the cost model's choice wherever it is valid. */
    const struct schedule *schedule;
    LIST(struct tuning) tunings; /* each adds a plan, just before its target's own */
};

bool codegen_check_options(const struct codegen_options *options, struct arena *arena,
                           struct error *err);
bool codegen_wants_target(const struct graph *g, const struct codegen_options *options,
                          const struct target *target);

/* The pieces lie in the graphs' arena. */
bool codegen_write_bundle(const struct form_list *forms, const struct codegen_options *options,
                          struct pieces *bundle, struct error *err);

#endif
