/* The search for one site's best schedule. It keeps the site's entry in the tuning file current. */
#ifndef TUNE_SEARCH_H
#define TUNE_SEARCH_H

#include "cli/cli.h"
#include "compiler/tuning_file.h"
#include "tune/forecast.h"
#include "tune/job.h"

enum {
    DEFAULT_SCHEDULE = -1 /* in the place of a candidate */
};

/* The candidates of one job, in the same order. */
struct batch {
    int count;
    int first_challenger;
    int candidates[MAX_ENTRANTS];
};

/* If a build fails before any has succeeded, the schedules that are in every batch are tried alone.
 */
enum footing {
    FOOTING_UNKNOWN,
    FOOTING_DOUBTED,
    FOOTING_BEING_TESTED,
    FOOTING_FIRM,
    FOOTING_LOST
};

struct search {
    struct cli *cli;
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
void search_begin(struct search *search, struct cli *cli, struct graph *g, const struct site *site,
                  const struct target *target, cJSON *entries);
/* False if it has nothing to try now. */
bool search_next_batch(struct search *search, int most_challengers, struct batch *batch);
void search_record(struct search *search, const struct batch *batch, const struct outcome *outcome);

#endif
