#include "runtime/model/fallback.h"

#include "runtime/model/model.h"

#include <stdlib.h>

clonx_error *clx_fallback_open(struct clx_fallback *fallback, const struct clx_origin *origin,
                               const clonx_model_options *options)
{
    fallback->origin = *origin;
    if (origin->path)
        clx_print(&fallback->path, "%s", origin->path);
    fallback->origin.path = fallback->path.data;
    fallback->lasts = origin->path || options->flags & CLONX_BORROW_BUNDLE;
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

/* A file may have been replaced. A supplier checks its own. */
static bool may_succeed(const clonx_model *successor, const clonx_model *model)
{
    if (!model->fallback.origin.supplier)
        return successor->bundle.checksum == model->bundle.checksum;
    return successor->bundle.later_count >= model->bundle.later_count &&
           successor->bundle.manifest->n_plans >= model->bundle.manifest->n_plans;
}

static void inherit_failures(clonx_model *successor, const clonx_model *model,
                             const clonx_error *cause)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    for (size_t i = 0; i < manifest->n_plans; i++) {
        const struct clx_rejection *earlier = &model->rejections[i];
        if (!earlier->has_failed && !(cause && manifest->plans[i] == model->plan))
            continue;
        const char *reason = clonx_error_message(earlier->has_failed ? earlier->reason : cause);
        struct clx_rejection *later = &successor->rejections[i];
        later->reason = clx_error(CLONX_NO_PLAN, "%s", reason);
        later->has_failed = true;
        if (earlier->verdicts.data)
            clx_print(&later->verdicts, "%s", earlier->verdicts.data);
    }
}

clonx_error *clx_open_successor(const clonx_model *model, const clonx_model_options *options,
                                const clonx_error *cause, clonx_model **result)
{
    struct clx_origin origin = model->fallback.origin;
    const bool keeps_plan = model->plan && !cause;
    origin.has_all_plans |= !keeps_plan;
    origin.has_all_forms |= keeps_plan;
    clonx_model *successor = NULL;
    clonx_error *error = clx_create_model(model->device, &origin, options, &successor);
    if (!error && !may_succeed(successor, model))
        error = clx_error(CLONX_IO, "the bundle has changed since it was opened; open it again");
    if (!error) {
        inherit_failures(successor, model, cause);
        atomic_store(&successor->needs_tickets, atomic_load(&model->needs_tickets));
        error = clx_load_model(successor, options);
    }
    if (error)
        clonx_model_close(successor);
    else
        *result = successor;
    return error;
}

struct succession {
    clonx_model *model;
    const clonx_error *cause;
};

/* If no other plan can be had, the cause is the error to report. */
static void find_successor(void *argument)
{
    const struct succession *s = argument;
    clonx_model_options options = s->model->kernels.options;
    options.plan = s->model->fallback.is_forced ? s->model->plan->target : NULL;
    clonx_model *successor = NULL;
    clonx_error_free(clx_open_successor(s->model, &options, s->cause, &successor));
    atomic_store(&s->model->fallback.successor, successor);
}

/* A supplier's compiler needs a larger stack than a thread that only runs models may have. */
bool clx_fall_back(clonx_model *model, const clonx_error *cause)
{
    struct clx_fallback *fallback = &model->fallback;
    struct succession succession = {model, cause};
    clx_mutex_lock(fallback->mutex);
    if (!atomic_load(&fallback->successor) && fallback->lasts) {
        struct clx_thread *thread =
            fallback->origin.supplier ? clx_thread_start(find_successor, &succession) : NULL;
        if (thread)
            clx_thread_join(thread);
        else
            find_successor(&succession);
    }
    clx_mutex_unlock(fallback->mutex);
    return atomic_load(&fallback->successor) != NULL;
}

static bool names_form(const Bundle__Guard *guard)
{
    return guard && guard->option[0];
}

static bool names_missing_form(const clonx_model *model)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    bool found = false;
    for (size_t i = 0; i < manifest->n_requirements; i++)
        found |= names_form(manifest->requirements[i]->guard);
    for (size_t i = 0; i < model->plan->n_run; i++)
        found |= names_form(model->plan->run[i]->guard);
    return found;
}

bool clx_add_forms(clonx_model *model)
{
    return model->form_count == 1 && names_missing_form(model) &&
           clx_may_lack_forms(&model->fallback.origin, &model->kernels.options) &&
           clx_fall_back(model, NULL);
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
