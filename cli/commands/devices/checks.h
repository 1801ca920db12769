/* What `clonx devices --test` runs under a target's plan. That follows from the target's matrix
 * unit, so that each of its instructions is used. */
#ifndef CLI_COMMANDS_DEVICES_CHECKS_H
#define CLI_COMMANDS_DEVICES_CHECKS_H

#include "cli/commands/devices/samples.h"
#include "codegen/plan/plan.h"

struct check {
    const char *name;
    const struct sample_graph *sample;
    int lanes; /* of the instruction that its products must use; 0 leaves that to the cost model */
};

struct check_list LIST_OF(struct check);

struct check_list list_checks(struct arena *arena, const struct target *target);
/* Runs the passes on the graph, and plans it. NULL on failure. */
struct plan *plan_graph(struct graph *g, enum precision precision, const struct target *target,
                        int lanes, struct error *err);

#endif
