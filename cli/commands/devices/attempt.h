/* In the child: runs graphs that are written in the IR's text under one target's plan. */
#ifndef CLI_COMMANDS_DEVICES_ATTEMPT_H
#define CLI_COMMANDS_DEVICES_ATTEMPT_H

#include "cli/model.h"
#include "codegen/target/target.h"

struct attempt {
    const struct target *target;
    int lanes; /* as in struct check */
    bool must_suit;
    bool suits;      /* the plan is meant for such a device */
    bool is_skipped; /* it has failed only because the plan is not for this device or graph */
};

/* Close the model whether or not these succeed. This one compiles the graph and loads its plan. */
bool load_graph(struct cli *cli, struct attempt *attempt, struct graph *g, enum precision precision,
                struct model *model);
/* Loads the graph, runs it on seeded inputs, and compares its results with the interpreter's. */
bool check_graph(struct cli *cli, struct attempt *attempt, const char *text,
                 enum precision precision, struct model *model);

#endif
