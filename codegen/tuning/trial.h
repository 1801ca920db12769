/* A trial is a bundle that runs one kernel of a model under several schedules, its entrants. It
 * makes its own data and compares results on the device, so that little crosses the bus. */
#ifndef CODEGEN_TUNING_TRIAL_H
#define CODEGEN_TUNING_TRIAL_H

#include "base/files.h"
#include "codegen/target/target.h"
#include "codegen/tile/schedule.h"
#include "codegen/tuning/isolate.h"

enum {
    MAX_ENTRANTS = 10
};

struct trial {
    struct workload workload;
    int count;
    const struct schedule *entrants[MAX_ENTRANTS]; /* NULL is the cost model's choice */
    int64_t evicted_bytes;                         /* written before a cold run */
};

/* The inputs. One for each symbol follows them: u8, of its typical length. */
enum {
    TRIAL_SELECTOR, /* u8[1 + the entrant, 1 + the mode]; only its shape counts */
    TRIAL_SEED      /* i32[]; an odd one makes positive data */
};

enum trial_mode {
    TRIAL_CHECK, /* makes data, and runs the cost model's schedule, the entrant and a comparison */
    TRIAL_COLD,  /* as in a model: the weights have left the caches, and the inputs are new */
    TRIAL_MODES
};

/* For each store of the workload's end, in order, a check leaves these outputs: f32 vectors, of
 * which the largest element counts. Other outputs follow. */
enum {
    TRIAL_DIFFERENCES,
    TRIAL_MAGNITUDES, /* of the finite results */
    TRIAL_OUTPUTS_PER_STORE
};

/* Whether a launch with this origin is part of an entrant. */
bool is_entrant_origin(const char *origin);
/* The bundle has a plan for each of the targets. `arena` holds what writing it takes. */
bool write_trial(struct graph *model, const struct trial *trial,
                 const struct target *const *plan_targets, int count, struct arena *arena,
                 struct pieces *bundle, struct error *err);

#endif
