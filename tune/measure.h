/* A worker's side of tuning: builds a trial, checks its entrants and times them. */
#ifndef TUNE_MEASURE_H
#define TUNE_MEASURE_H

#include "cli/model.h"
#include "tune/job.h"

#include <stdatomic.h>

/* Memory that the tuner shares, to see that a worker is alive, and else what killed it. */
struct pulse {
    atomic_int entrant;
    atomic_uint runs;
};

struct workshop {
    struct cli *cli;
    struct graph *g;
    const struct codegen_options *options;
    int socket; /* to the tuner */
    struct pulse *pulse;
};

/* The device must be open. Fills in what the job's kind asks for, but not the status. */
bool do_job(const struct workshop *shop, const struct job *job, struct outcome *outcome);

#endif
