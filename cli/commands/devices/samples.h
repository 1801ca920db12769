/* Small graphs that between them use the templates that real models spend their time in. */
#ifndef CLI_COMMANDS_DEVICES_SAMPLES_H
#define CLI_COMMANDS_DEVICES_SAMPLES_H

#include "ir/graph.h"

struct sample_graph {
    const char *name;
    enum precision precision;
    const char *text;   /* see docs/ir.md */
    enum dtype operand; /* of the matrix instruction that it is for, as in struct mma; or 0 */
};

extern const struct sample_graph sample_graphs[];
extern const int sample_graph_count;

#endif
