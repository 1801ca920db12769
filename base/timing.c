#include "base/timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

double milliseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_numbers(const void *first, const void *second)
{
    const double a = *(const double *)first;
    const double b = *(const double *)second;
    return (a > b) - (a < b);
}

double samples_quantile(struct samples *samples, double share)
{
    qsort(samples->items, (size_t)samples->count, sizeof *samples->items, compare_numbers);
    return samples->items[(int)fmax(ceil(share * samples->count) - 1, 0)];
}

double samples_median(struct samples *samples)
{
    const double lower = samples_quantile(samples, 0.5);
    return (lower + samples->items[samples->count / 2]) / 2;
}
