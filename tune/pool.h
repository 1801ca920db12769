/* The tuner's worker processes. Only they open the device, so a driver's crash or hang costs one
 * job. They build their trials side by side, and take turns to time them. */
#ifndef TUNE_POOL_H
#define TUNE_POOL_H

#include "tune/job.h"
#include "tune/process.h"

enum {
    MOST_WORKERS = MOST_CHILDREN,
    NO_ENTRANT = -1
};

enum worker_state {
    WORKER_ABSENT,
    WORKER_STARTING,
    WORKER_IDLE,
    WORKER_BUILDING,
    WORKER_WAITING, /* for its turn */
    WORKER_TIMING,
    WORKER_RETIRED /* it could not open the device, which may admit only so many processes */
};

struct worker {
    enum worker_state state;
    int entrant;    /* that it is running, or NO_ENTRANT */
    double wait_ms; /* when it asked for its turn */
};

struct pool {
    const char *selector;       /* of the device */
    int count;                  /* it may grow */
    struct device_facts device; /* once a worker has been ready */
    struct worker workers[MOST_WORKERS];
    struct child processes[MOST_WORKERS];
};

/* How a worker's start or its job has ended. */
struct outcome {
    int worker;
    bool had_job;
    const char *verdict; /* NULL for success, or "failed", "crashed" or "timed out" */
    const char *cause;   /* of a verdict, as a sentence */
    int culprit;         /* the entrant that was running then, or NO_ENTRANT */
    struct result result;
};

/* Starts the workers that are absent, as one is after a failed job. */
bool pool_fill(struct pool *pool, struct error *err);
/* A worker that may take a job now, or -1. */
int pool_find_idle(const struct pool *pool);
int pool_count(const struct pool *pool, enum worker_state state);
bool pool_has_jobs(const struct pool *pool);
void pool_assign(struct pool *pool, int worker, const struct job *job, struct pieces trial);
/* Waits a moment for an outcome, and meanwhile gives the workers their turns. */
bool pool_await(struct pool *pool, struct arena *arena, struct outcome *outcome);

#endif
