#include "runtime/model/fallback.h"

#include "runtime/model/model.h"

#include <stdlib.h>
#include <string.h>

clonx_error *clx_fallback_open(clonx_model *model, const char *path, const void *bytes,
                               const clonx_model_options *options)
{
    struct clx_fallback *fallback = &model->fallback;
    if (path)
        clx_print(&fallback->path, "%s", path);
    else if (options->flags & CLONX_BORROW_BUNDLE)
        fallback->borrowed = bytes;
    memcpy(&fallback->header, path ? model->bundle.mapping : bytes, sizeof fallback->header);
    fallback->is_forced = options->plan != NULL;
    fallback->mutex = clx_mutex_create();
    return fallback->mutex && !fallback->path.failed ? NULL : clx_out_of_memory();
}

void clx_fallback_close(struct clx_fallback *fallback)
{
    clonx_model_close(atomic_load(&fallback->successor));
    clx_mutex_free(fallback->mutex);
    free(fallback->path.data);
}

static bool open_same_bundle(const clonx_model *model, struct clx_bundle *bundle)
{
    const struct clx_fallback *fallback = &model->fallback;
    const uint64_t flags = model->kernels.options.flags;
    if (!fallback->path.data && !fallback->borrowed)
        return false;
    clonx_error *error =
        fallback->borrowed
            ? clx_bundle_read(fallback->borrowed, model->bundle.file_bytes, flags, bundle)
            : clx_bundle_open(fallback->path.data, flags, bundle);
    if (error) {
        clonx_error_free(error);
        return false;
    }
    const void *bytes = fallback->borrowed ? fallback->borrowed : bundle->mapping;
    if (memcmp(bytes, &fallback->header, sizeof fallback->header) == 0)
        return true;
    clx_bundle_close(bundle);
    return false;
}

static void inherit_failures(clonx_model *successor, const clonx_model *model,
                             const clonx_error *cause)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    for (size_t i = 0; i < manifest->n_plans; i++) {
        const struct clx_rejection *earlier = &model->rejections[i];
        if (manifest->plans[i] != model->plan && !earlier->has_failed)
            continue;
        const char *reason = clonx_error_message(earlier->has_failed ? earlier->reason : cause);
        successor->rejections[i] =
            (struct clx_rejection){clx_error(CLONX_NO_PLAN, "%s", reason), true};
    }
}

/* NULL if no other plan can be had: the cause is then the error to report. */
static clonx_model *open_successor(const clonx_model *model, const clonx_error *cause)
{
    struct clx_bundle bundle;
    if (!open_same_bundle(model, &bundle))
        return NULL;
    clonx_model_options options = model->kernels.options;
    options.plan = model->fallback.is_forced ? model->plan->target : NULL;
    clonx_model *successor = clx_create_model(model->device, &bundle);
    if (!successor)
        return NULL;
    inherit_failures(successor, model, cause);
    clonx_error *error =
        clx_load_model(successor, model->fallback.path.data, model->fallback.borrowed, &options);
    if (!error)
        return successor;
    clonx_error_free(error);
    clonx_model_close(successor);
    return NULL;
}

bool clx_fall_back(clonx_model *model, const clonx_error *cause)
{
    struct clx_fallback *fallback = &model->fallback;
    clx_mutex_lock(fallback->mutex);
    if (!atomic_load(&fallback->successor))
        atomic_store(&fallback->successor, open_successor(model, cause));
    clx_mutex_unlock(fallback->mutex);
    return atomic_load(&fallback->successor) != NULL;
}

const clonx_model *clx_latest_model(const clonx_model *model)
{
    while (atomic_load(&model->fallback.successor))
        model = atomic_load(&model->fallback.successor);
    return model;
}

clonx_model *clx_enter_model(clonx_model *model)
{
    struct clx_fallback *fallback = &model->fallback;
    clx_mutex_lock(fallback->mutex);
    clonx_model *successor = atomic_load(&fallback->successor);
    fallback->sessions += !successor;
    clx_mutex_unlock(fallback->mutex);
    return successor ? clx_enter_model(successor) : model;
}

void clx_leave_model(clonx_model *model)
{
    struct clx_fallback *fallback = &model->fallback;
    clx_mutex_lock(fallback->mutex);
    if (--fallback->sessions == 0 && atomic_load(&fallback->successor))
        clx_unload_weights(model);
    clx_mutex_unlock(fallback->mutex);
}
