/* What `clonx devices --bench` times. Each probe is a graph that is compiled like any model, so its
 * rate is one that models can get. */
#ifndef CLI_COMMANDS_DEVICES_PROBES_H
#define CLI_COMMANDS_DEVICES_PROBES_H

#include "cli/commands/devices/attempt.h"

enum probe_kind {
    COPY,     /* of a square of floats; its work is the bytes that are read and written */
    LAUNCHES, /* tiny ones, each of which needs the one before; its work is their number */
    PRODUCT   /* of a square input and square weights; its work is two for each multiply-add */
};

struct probe {
    const char *name;
    enum probe_kind kind;
    enum precision precision;
    enum dtype input;
    enum dtype weight;
    enum dtype sum;
};

extern const struct probe probes[];
extern const int probe_count;

/* Checks and times ever larger sizes, while a run is expected to be short. Adds the last one's
 * "size", "run_ms" and "rate", which is its work in a second, to the answer. */
bool measure_probe(struct cli *cli, struct attempt *attempt, const struct probe *probe,
                   cJSON *answer);

#endif
