/* A plan may fail after its model has opened: a driver refuses a launch, or cannot build a kernel
 * that new sizes need. The model then gets a successor, which is its bundle opened again without
 * that plan, and sessions move there. */
#ifndef RUNTIME_MODEL_FALLBACK_H
#define RUNTIME_MODEL_FALLBACK_H

#include "runtime/bundle/format.h"
#include "runtime/support/os.h"

#include <stdatomic.h>

struct clx_fallback {
    /* Where the bundle is to be found again, if anywhere. */
    struct clx_text path;
    const void *borrowed;
    struct bundle_header header; /* tells whether it is still the same */
    bool is_forced;              /* only plans of the same target will do */

    struct clx_mutex *mutex; /* for the rest */
    clonx_model *_Atomic successor;
    int sessions;
};

/* Call this while the model's bundle still has its bytes. Either `path` or `bytes` is NULL. */
clonx_error *clx_fallback_open(clonx_model *model, const char *path, const void *bytes,
                               const clonx_model_options *options);
void clx_fallback_close(struct clx_fallback *fallback);

/* Whether the model has a successor, or gets one now that its plan has failed so. */
bool clx_fall_back(clonx_model *model, const clonx_error *cause);
const clonx_model *clx_latest_model(const clonx_model *model);

/* A session enters the latest model. One that has a successor frees its weights as the last leaves.
 */
clonx_model *clx_enter_model(clonx_model *model);
void clx_leave_model(clonx_model *model);

#endif
