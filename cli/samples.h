/* Repeated measurements of one time. */
#ifndef CLI_SAMPLES_H
#define CLI_SAMPLES_H

struct samples {
    double *items;
    int count;
    int capacity;
};

/* Both sort the samples, of which there must be one at least. */
double samples_median(struct samples *samples);
/* The least sample that this share of them does not exceed. */
double samples_quantile(struct samples *samples, double share);

#endif
