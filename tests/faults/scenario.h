/* One use of the C API from start to end, which repeats whatever call fails. */
#ifndef TESTS_FAULTS_SCENARIO_H
#define TESTS_FAULTS_SCENARIO_H

#include "clonx.h"

#include <stdbool.h>

enum {
    MOST_NUMBERS = 4096
};

/* The bundle's ports hold float32 or int64. */
struct scenario {
    const char *bundle;
    const char *cache;
    bool brings_queue;
};

/* The shapes and elements of the outputs and states of every run. */
struct results {
    bool is_from_cache;
    int count;
    double numbers[MOST_NUMBERS];
};

void play(const struct scenario *scenario, struct results *results);
/* Takes what each call returns. The program that plays defines it. */
bool must_retry(clonx_error *error, const char *call);

#endif
