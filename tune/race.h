/* Decides which of a trial's entrants is fastest, by more than the noise. */
#ifndef TUNE_RACE_H
#define TUNE_RACE_H

#include "tune/job.h"

struct race {
    int count; /* this and the next are a job's */
    int first_challenger;
    bool (*time)(void *context, int entrant, double *microseconds);
    void *context;
    bool is_right[MAX_ENTRANTS];
};

/* Sets the result's times and winner. Fails if `time` does. */
bool run_race(const struct race *race, struct arena *arena, struct result *result);

#endif
