/* AMD's driver tells of a failed launch only in that launch's event: clFinish() and blocking reads
 * still succeed. So the events of launches that have yet to prove themselves are kept and looked
 * at. All zeros is an empty watch. */
#ifndef RUNTIME_MODEL_WATCH_H
#define RUNTIME_MODEL_WATCH_H

#include "runtime/model/model.h"

struct clx_watched {
    cl_event event;
    const clonx_model *model;
    const Bundle__Step *step;
};

struct clx_watch {
    struct clx_watched *items; /* oldest first */
    size_t count;
    size_t capacity;
    clonx_error *failure; /* the first */
    uint64_t clearings;
    uint64_t run; /* its owner counts these */
};

/* The grids with which one launch has been watched since the watch was last cleared. */
struct clx_proof {
    uint64_t clearings;
    uint64_t run;
    size_t first_grid; /* in that run */
    size_t largest_grid;
};

/* Whether to watch this launch: it has another grid than in the last run, or its largest so far. */
bool clx_needs_watching(const struct clx_watch *watch, struct clx_proof *proof, size_t grid);
/* Makes room for one more, without waiting. False if there is no memory. */
bool clx_watch_reserve(struct clx_watch *watch);
/* Takes over the event. */
void clx_watch_add(struct clx_watch *watch, struct clx_watched launch);
/* Waits for the launches. If one has failed, this says so in place of `error`, which may be NULL:
 * whatever else went wrong after that is a consequence. */
clonx_error *clx_watch_check(struct clx_watch *watch, clonx_error *error);
/* Forgets the failure, and frees everything. Every launch must then prove itself again. */
void clx_watch_clear(struct clx_watch *watch);

#endif
