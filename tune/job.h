/* What the tuner and a worker process tell each other. The tuner generates all code, so a worker
 * needs only the runtime.
 *
 *     tuner                                   worker
 *     the selector of the device
 *                                             REPORT_READY
 *   and then, for each job,
 *     a struct job
 *     a trial (codegen/tuning/trial.h)
 *                                             REPORT_WANTS_TURN, once the trial is built
 *     nothing, once no other worker is timing
 *                                             REPORT_DONE
 *
 * A worker also sends REPORT_RUNNING before each run, which shows that it is alive, and else which
 * schedule killed it. MESSAGE_FAILED may take the place of any report. */
#ifndef TUNE_JOB_H
#define TUNE_JOB_H

#include "codegen/tuning/trial.h"

enum report {
    REPORT_READY,   /* with a struct device_facts */
    REPORT_RUNNING, /* with the entrant, an int */
    REPORT_WANTS_TURN,
    REPORT_DONE /* with a struct result */
};

struct device_facts {
    char name[512];
    char driver[256];
    bool is_gpu;
    double memory_bytes;
};

/* How far an entrant's results may lie from those of the cost model's schedule. */
struct tolerance {
    double absolute;
    double share; /* of the largest magnitude */
};

struct job {
    int target; /* the position in `targets` of the plan to take, or -1 for the runtime's choice */
    /* Entrant 0 is the cost model's schedule. The best so far follows if there is one, and then the
     * challengers. With no entrants, the worker only loads the trial, and asks for no turn. */
    int count;
    int first_challenger;
    double end_ms; /* of the whole search, by milliseconds_now(), which all processes share */
    int store_count;
    struct tolerance tolerances[]; /* for each store */
};

struct result {
    int target;                        /* whose plan the runtime took */
    int count;                         /* of the entrants that raced; the others came too late */
    double microseconds[MAX_ENTRANTS]; /* 0 for an entrant whose results are wrong */
    int winner;
    double winner_ratio; /* its time over entrant 0's, in the finals */
};

#endif
