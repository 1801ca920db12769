/* The compile options that the passes read. */
#ifndef PASSES_OPTIONS_H
#define PASSES_OPTIONS_H

#include "ir/graph.h"

/* Patterns for the names of outputs and of the inputs that they feed; each has as many stars. */
struct state_rule {
    const char *output;
    const char *input;
};

struct pass_options {
    enum precision precision;
    LIST(const char *) kept_in_fp32; /* globs for the origins of nodes that are exempt from it */
    LIST(struct state_rule) state_rules;
};

#endif
