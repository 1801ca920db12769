/* Falls back to the next plan. A plan may fail after its model has opened, when the driver refuses
 * a launch or cannot build a kernel that new sizes need. The model then gets a successor: the same
 * bundle, opened again without that plan. A supplier gives one with more plans instead. A model
 * that a supplier gave in its first form alone gets a successor too, when a run needs another. Each
 * session moves to the successor between runs. */
#ifndef RUNTIME_MODEL_FALLBACK_H
#define RUNTIME_MODEL_FALLBACK_H

#include "runtime/model/origin.h"
#include "runtime/support/os.h"

#include <stdatomic.h>

struct clx_fallback {
    struct clx_origin origin;
    struct clx_text path; /* our copy of the origin's */
    bool lasts;           /* the origin can still be read once the model is open */
    bool is_forced;       /* the user forced a target, so no other may be taken */

    struct clx_mutex *mutex; /* guards the next two fields */
    clonx_model *_Atomic successor;
    int sessions;
};

clonx_error *clx_fallback_open(struct clx_fallback *fallback, const struct clx_origin *origin,
                               const clonx_model_options *options);
void clx_fallback_close(struct clx_fallback *fallback);

/* Opens the model again, without the plans that have failed. Its present plan, if it has one, has
 * just failed with `cause`; if that is NULL, the plan stays, and the successor has all forms. */
clonx_error *clx_open_successor(const clonx_model *model, const clonx_model_options *options,
                                const clonx_error *cause, clonx_model **result);
/* Opens a successor, now that the model's plan has failed with `cause`, unless it has one already.
 * Returns false if there can be none. */
bool clx_fall_back(clonx_model *model, const clonx_error *cause);
/* The same, now that a run fits none of the model's forms. */
bool clx_add_forms(clonx_model *model);
const clonx_model *clx_latest_model(const clonx_model *model);

/* A session calls these when it starts and stops using a model. Entering returns the latest
 * successor. A model that has a successor frees its weights when its last session leaves. */
clonx_model *clx_enter_model(clonx_model *model);
void clx_leave_model(clonx_model *model);

#endif
