/* Guesses which untried schedules are fastest: the cost model's order, corrected by the measured
 * times of similar schedules. */
#ifndef TUNE_FORECAST_H
#define TUNE_FORECAST_H

#include "codegen/tuning/candidates.h"

struct forecast {
    const struct candidates *candidates;
    struct belief *beliefs; /* by candidate */
    int observations;
    double error_sum;
};

struct forecast forecast_begin(struct arena *arena, const struct candidates *candidates);
/* Once for each candidate that is tried; it is not suggested again. */
void forecast_take(struct forecast *forecast, int candidate);
/* `ratio` is its time over that of the cost model's schedule. */
void forecast_observe(struct forecast *forecast, int candidate, double ratio);
/* The most promising one, or -1 if none has a fair chance to beat that ratio. */
int forecast_suggest(const struct forecast *forecast, double best_ratio);

#endif
