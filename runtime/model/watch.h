/* Detects launches that fail silently. AMD's driver reports a failed launch only in that launch's
 * event, while clFinish() and blocking reads still succeed. Events cost time, so the watch keeps
 * and checks them only for launches whose grid has not yet been seen to work. A zeroed struct is an
 * empty watch. */
#ifndef RUNTIME_MODEL_WATCH_H
#define RUNTIME_MODEL_WATCH_H

#include "runtime/model/model.h"

struct clx_watched {
    cl_event event;
    const clonx_model *model;
    const Bundle__Step *step;
    size_t group_size;
};

struct clx_watch {
    struct clx_watched *items; /* oldest first */
    size_t count;
    size_t capacity;
    clonx_error *failure;       /* the first that was found, or NULL */
    struct clx_watched culprit; /* that launch, or one that the driver refused; or zeros */
    double unflushed; /* the share of a submission that is queued; see runtime/device/watchdog.h */
    uint64_t clearings;
    uint64_t run; /* the number of the current run, which the owner advances */
};

/* The grids with which one step has been watched since the watch was last cleared. */
struct clx_proof {
    uint64_t clearings;
    uint64_t run;
    size_t first_grid; /* of its first launch in that run */
    size_t largest_grid;
};

/* Whether to watch this launch: its grid differs from the last run's, or is the step's largest so
 * far. */
bool clx_needs_watching(const struct clx_watch *watch, struct clx_proof *proof, size_t grid);
/* Makes room for one more launch, without waiting. Returns false if there is no memory. */
bool clx_watch_reserve(struct clx_watch *watch);
/* Takes ownership of the event. `shared`, unless it is NULL, gets a reference of its own. */
void clx_watch_add(struct clx_watch *watch, struct clx_watched launch, cl_event *shared);
/* Waits for the watched launches. If one has failed, this returns that failure instead of `error`,
 * since whatever went wrong later is a consequence of it. `error` may be NULL. */
clonx_error *clx_watch_check(struct clx_watch *watch, clonx_error *error);
/* If a launch has failed with `cause`, this tries to give its kernel a smaller form, and says
 * whether it has. */
bool clx_shrink_culprit(struct clx_watch *watch, const clonx_error *cause);
/* Forgets the failure, and frees everything. Every step will then be watched again. */
void clx_watch_clear(struct clx_watch *watch);

#endif
