/* A clock, and statistics of repeated measurements. */
#ifndef BASE_TIMING_H
#define BASE_TIMING_H

#include "base/arena.h"

/* By a clock that never goes back. */
double milliseconds_now(void);

struct samples LIST_OF(double);

/* Both sort the samples, of which there must be one at least. */
double samples_median(struct samples *samples);
/* The least sample that this share of them does not exceed. */
double samples_quantile(struct samples *samples, double share);

#endif
