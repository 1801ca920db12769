/* What the tuner and its worker processes tell each other. */
#ifndef TUNE_JOB_H
#define TUNE_JOB_H

#include "codegen/tuning/trial.h"

enum {
    NO_ENTRANT = -1
};

enum job_kind {
    JOB_DESCRIBE_DEVICE,
    JOB_CHOOSE_TARGET, /* finds the plan that the runtime takes for the trial */
    JOB_MEASURE
};

/* Its pointers are to what existed before the workers were forked. */
struct job {
    enum job_kind kind;
    const struct target *target;
    struct workload workload;
    int64_t evicted_bytes;
    /* Entrant 0 is the cost model's schedule, and has none here. The best so far follows if there
     * is one, and then the challengers. */
    int count;
    int first_challenger;
    struct schedule schedules[MAX_ENTRANTS];
};

enum job_status {
    JOB_WANTS_TURN, /* another outcome follows, once the worker has had the device to itself */
    JOB_DONE,
    JOB_NO_DEVICE, /* it was not begun, and the worker takes no more */
    JOB_FAILED,
    JOB_CRASHED,
    JOB_TIMED_OUT
};

struct device_facts {
    char name[512];
    char driver[256];
    bool is_gpu;
    double memory_bytes;
};

struct outcome {
    enum job_status status;
    char message[1024]; /* unless it is done */
    int culprit;        /* the entrant that was running then, or NO_ENTRANT */
    struct device_facts device;
    const struct target *target;
    double microseconds[MAX_ENTRANTS]; /* 0 for an entrant whose results are wrong */
    int winner;
    double winner_ratio; /* its time over entrant 0's, in the finals */
};

#endif
