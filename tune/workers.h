/* Processes that do jobs on the device, so that a driver's crash or hang costs only one job. They
 * build side by side and take turns to time. The tuner itself never opens a device, since drivers
 * do not survive a fork. */
#ifndef TUNE_WORKERS_H
#define TUNE_WORKERS_H

#include "tune/measure.h"

#include <sys/types.h>

enum {
    MAX_WORKERS = 16
};

enum worker_state {
    WORKER_IDLE,
    WORKER_BUILDING,
    WORKER_WAITING,
    WORKER_TIMING,
    WORKER_RETIRED /* a device may admit only so many processes */
};

struct worker {
    pid_t process; /* 0 until it is needed */
    int socket;
    enum worker_state state;
    double since_ms; /* in this state, with no sign of life */
    unsigned runs;   /* its pulse's, at the last look */
};

struct workers {
    struct workshop shop;
    int count;
    bool builds_disturb_timing;
    struct pulse *pulses; /* by worker; NULL until one starts */
    struct worker items[MAX_WORKERS];
};

/* One that may start a job now, or -1. */
int workers_find_idle(const struct workers *workers);
bool workers_are_busy(const struct workers *workers);
/* These two fail only if there can be no new process. The first has all open the device now. */
bool workers_start_all(struct workers *workers);
bool workers_assign(struct workers *workers, int worker, const struct job *job);
/* Waits a moment. Returns the worker whose job has ended, or -1. */
int workers_poll(struct workers *workers, struct outcome *outcome);
/* Returns once they have left the device, unless that takes long. */
void workers_stop(struct workers *workers);

/* In a worker: returns once no other is timing. The turn lasts until the job ends. */
void await_turn(int socket);

#endif
