#include "runtime/model/origin.h"

#include "runtime/device/cache.h"

#include <stdlib.h>

enum {
    /* While a model gets its other forms, the device holds its weights twice, packed and not. */
    RELOADABLE_SHARE = 8
};

bool clx_may_lack_forms(const struct clx_origin *origin, const clonx_model_options *options)
{
    return origin->supplier && !origin->has_all_forms && options->flags & CLONX_BORROW_BUNDLE &&
           !(options->flags & CLONX_BUILD_ALL);
}

/* It says what clx_check_suits() would of a plan. */
static clonx_request request_for(const struct clx_description *about)
{
    return (clonx_request){
        .size = sizeof(clonx_request),
        .device = about->name,
        .kind = about->cuts_loops_short ? "other"
                : about->is_gpu         ? "gpu"
                                        : "cpu",
        .family = about->family,
        .matrix_units = about->matrix_units,
        .vector_width = about->vector_width,
    };
}

static clonx_error *ask_supplier(const struct clx_origin *origin, const clonx_device *device,
                                 const clonx_model_options *options, struct clx_bundle *bundle)
{
    struct clx_text folder = {0};
    clonx_request request = request_for(&device->about);
    request.plan = options->plan;
    request.all_plans = origin->has_all_plans;
    request.is_sequel = origin->has_all_plans || origin->has_all_forms;
    if (clx_may_lack_forms(origin, options))
        request.reloadable_bytes = device->about.memory_bytes / RELOADABLE_SHARE;
    request.is_early = origin->is_early;
    request.cache_dir = clx_locate_cache(&folder, options) ? folder.data : NULL;
    request.cache_limit = clx_cache_limit();
    clonx_supply *supply = origin->supplier->supply(origin->supplier, &request);
    if (supply && !supply->from_cache && request.cache_dir)
        (void)clx_trim_cache(request.cache_dir, request.cache_limit);
    free(folder.data);
    if (!supply)
        return clx_out_of_memory();
    if (supply->code == 0)
        return clx_bundle_take(supply, bundle);
    clonx_error *error = clx_error((int32_t)supply->code, "%s", supply->message);
    supply->release(supply);
    return error;
}

clonx_error *clx_read_origin(const struct clx_origin *origin, const clonx_device *device,
                             const clonx_model_options *options, struct clx_bundle *bundle)
{
    if (origin->supplier)
        return ask_supplier(origin, device, options, bundle);
    return origin->path ? clx_bundle_open(origin->path, options->flags, bundle)
                        : clx_bundle_read(origin->data, origin->bytes, options->flags, bundle);
}
