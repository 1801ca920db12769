/* Searches for the fastest schedules of a graph's kernels on a device, and records them in a tuning
 * file (docs/tuning.md). It measures in worker processes, which are runs of the same program. */
#ifndef TUNE_TUNER_H
#define TUNE_TUNER_H

#include "compiler/compilation.h"

struct tune_status {
    const char *device; /* NULL if the graph has nothing to tune */
    const char *target;
    int kernels; /* equal ones count once */
    double seconds;
    int tried; /* schedules, in this search */
    int rejected;
    /* Of the kernels that this search or an earlier one has measured. */
    int measured;
    int improved;
    double default_microseconds;
    double tuned_microseconds;
};

struct tune_options {
    int seconds;
    const char *device; /* as clonx_device_open() takes it */
    /* Called as results come in, and at the end. If it fails, it sets the search's error. */
    bool (*save)(void *context, const struct tuning_file *file);
    /* Called as soon as the device is known, and then several times a second. */
    void (*on_progress)(void *context, const struct tune_status *status);
    void (*on_notice)(void *context, const char *message);
    void *context;
};

/* Tunes the first form of a compilation that has been optimised, for a target that its options
 * allow. The search resumes from `c->tuning`, and leaves its results there. */
bool tune(struct compilation *c, const struct tune_options *options, struct tune_status *status);

/* A program that tunes must call serve_tuner() when it is run with this as its only argument. */
#define TUNE_WORKER_COMMAND "internal-tune"
/* The whole of a worker process. It returns only if it fails. */
bool serve_tuner(struct arena *arena, struct error *err);

#endif
