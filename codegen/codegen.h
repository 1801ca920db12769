/* Turns an optimised graph into a bundle: one copy of the weights and a plan for each target. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "ir/graph.h"

#include <stdio.h>

struct codegen_options {
    LIST(const char *) targets; /* none means all */
    /* If not NULL, replaces the cost model's choice wherever it is valid. */
    const struct schedule *schedule;
};

/* Writes from the stream's start without seeking. The caller flushes and closes it. */
bool codegen_write_bundle(struct graph *g, const struct codegen_options *options, FILE *out,
                          struct error *err);

#endif
