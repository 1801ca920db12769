/* Where a model's bundle comes from: a file, the caller's memory, or a supplier. */
#ifndef RUNTIME_MODEL_ORIGIN_H
#define RUNTIME_MODEL_ORIGIN_H

#include "runtime/bundle/bundle.h"
#include "runtime/device/device.h"

/* At most one of `path`, `data` and `supplier` is set. */
struct clx_origin {
    const char *path;
    const void *data;
    uint64_t bytes;
    clonx_supplier *supplier;
    bool has_all_plans; /* or else the supplier is asked only for the best */
    bool has_all_forms; /* or else it may give only the first */
    bool is_early;      /* for clonx_prefetch */
};

/* Whether a bundle from there may lack forms that it would have if it were asked for them. */
bool clx_may_lack_forms(const struct clx_origin *origin, const clonx_model_options *options);
/* After a failure there is nothing to close. */
clonx_error *clx_read_origin(const struct clx_origin *origin, const clonx_device *device,
                             const clonx_model_options *options, struct clx_bundle *bundle);

#endif
