/* The search for the best schedule of one kernel (a site). It chooses the batches of schedules to
 * try, finds the schedule at fault when a batch fails, and keeps the kernel's entry in the tuning
 * file up to date. */
#ifndef TUNE_SEARCH_H
#define TUNE_SEARCH_H

#include "compiler/tuning_file.h"
#include "tune/forecast.h"
#include "tune/pool.h"

enum {
    DEFAULT_SCHEDULE = -1 /* in the place of a candidate */
};

/* The candidates of one job, in the same order. */
struct batch {
    int count;
    int first_challenger;
    int candidates[MAX_ENTRANTS];
};

/* Whether the schedules that are in every batch work: the cost model's, and the best so far. */
enum footing {
    FOOTING_UNKNOWN,
    FOOTING_DOUBTED, /* a build failed before any succeeded, so they are to be tried alone */
    FOOTING_BEING_TESTED,
    FOOTING_FIRM,
    FOOTING_LOST /* the search is over */
};

struct search {
    struct arena *arena;
    const struct site *site;
    const char *origin;
    struct candidates candidates;
    struct forecast forecast;
    cJSON *entries; /* the device's */
    enum footing footing;
    LIST(struct batch) retries; /* the challengers of those that failed */
    int best;
    double best_ratio;
    double default_microseconds; /* 0 until it is measured */
    int started;                 /* challengers, earlier runs' included */
    int finished;                /* those of this run only */
    int rejected;
};

/* Takes up what the entries hold. The search must not move. */
void search_begin(struct search *search, struct graph *g, const struct site *site,
                  const struct target *target, cJSON *entries);
/* False if it has nothing to try now. */
bool search_next_batch(struct search *search, int most_challengers, struct batch *batch);
/* False if this failure ends the search, because even the cost model's schedule fails. */
bool search_record(struct search *search, const struct batch *batch, const struct outcome *outcome);

#endif
