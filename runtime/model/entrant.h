/* One of a trial's two plans, opened as a model of its own. Both get the same inputs.
 */
#ifndef RUNTIME_MODEL_ENTRANT_H
#define RUNTIME_MODEL_ENTRANT_H

#include "runtime/model/model.h"

struct clx_entrant {
    clonx_model *model;
    clonx_session *session;
    uint64_t checksum; /* of its output */
    int64_t best_time; /* on the device, in nanoseconds */
    int64_t second_time;
};

/* Reads the trial's bundle. The entrant starts as zeros, and needs closing even after a failure. */
clonx_error *clx_entrant_open(struct clx_entrant *entrant, clonx_device *device,
                              const Bundle__Trial *trial);
/* Builds the plan at this position, and runs it once to set `checksum`. */
clonx_error *clx_entrant_start(struct clx_entrant *entrant, size_t position,
                               const clonx_model_options *options);
/* Runs it again, and adds the time that took to `*total`. */
clonx_error *clx_entrant_time(struct clx_entrant *entrant, int64_t *total);
void clx_entrant_close(struct clx_entrant *entrant);

#endif
