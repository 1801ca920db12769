/* Chooses the first plan that a device can run, and loads it. */
#include "runtime/model/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char doubles[] = "cl_khr_fp64";

clonx_error *clx_check_suits(const Bundle__Plan *plan, const struct clx_description *about)
{
    const Bundle__DeviceKind kind =
        about->is_gpu ? BUNDLE__DEVICE_KIND__DEVICE_GPU : BUNDLE__DEVICE_KIND__DEVICE_CPU;
    if (plan->suits != BUNDLE__DEVICE_KIND__DEVICE_ANY && plan->suits != kind)
        return clx_error(CLONX_NO_PLAN, "it is meant for a %s", about->is_gpu ? "CPU" : "GPU");
    if (plan->suits != BUNDLE__DEVICE_KIND__DEVICE_ANY && about->cuts_loops_short)
        return clx_error(CLONX_NO_PLAN, "its loops are long, and the device cuts them short");
    if (plan->suits_family[0] && strcmp(plan->suits_family, about->family) != 0)
        return clx_error(CLONX_NO_PLAN, "it is meant for GPUs of the family '%s'",
                         plan->suits_family);
    if (plan->suits_vector_width > about->vector_width)
        return clx_error(CLONX_NO_PLAN,
                         "it is meant for vectors of %" PRIu32 " floats and the device's hold %u",
                         plan->suits_vector_width, about->vector_width);
    return NULL;
}

static clonx_error *check_tuning(const Bundle__Plan *plan, const struct clx_description *about)
{
    if (!plan->tuned_for[0] || strcmp(plan->tuned_for, about->name) == 0)
        return NULL;
    return clx_error(CLONX_NO_PLAN, "it is tuned for %s", plan->tuned_for);
}

static clonx_error *check_needs(const clonx_model *model, const Bundle__Plan *plan)
{
    const struct clx_description *about = &model->device->about;
    for (size_t i = 0; i < plan->n_needs_extensions; i++)
        if (!clx_has_extension(about, plan->needs_extensions[i]))
            return clx_error(CLONX_NO_PLAN, "it needs the extension %s", plan->needs_extensions[i]);
    clonx_error *error =
        clx_check_limit("work-items in a group", plan->needs_group_size, about->max_group_size);
    if (!error)
        error =
            clx_check_limit("bytes of local memory", plan->needs_local_bytes, about->local_bytes);
    for (size_t i = 0; !error && i < plan->n_buffers; i++) {
        const uint32_t bytes = plan->buffers[i]->bytes;
        if (!model->bundle.varies[bytes])
            error =
                clx_check_allocation(model->device, (uint64_t)model->bundle.typical[bytes].integer);
    }
    return error;
}

/* A later form's kernels are built when a run first takes it. So are those of a supplied model with
 * open sizes, as its typical sizes are only a guess, if it can still change plans by then. That
 * gains nothing from a driver that compiles at launch, or where a state calls for all kernels. */
static enum clx_readiness readiness_of(const clonx_model *form)
{
    if (form != form->first)
        return CLX_READY_TO_LOAD;
    const Bundle__Manifest *manifest = form->bundle.manifest;
    const bool waits_for_sizes = form->fallback.origin.supplier && form->fallback.lasts &&
                                 manifest->n_symbols > 0 && manifest->n_states == 0 &&
                                 !form->device->about.compiles_at_launch;
    return waits_for_sizes ? CLX_READY_TO_CHECK : CLX_READY_FOR_TYPICAL;
}

static clonx_error *build_form(clonx_model *form, size_t position,
                               const clonx_model_options *options)
{
    const Bundle__Plan *plan = form->plan = form->bundle.manifest->plans[position];
    const bool is_first = form == form->first;
    clonx_error *error = clx_kernels_open(&form->kernels, form->device, &form->bundle, plan,
                                          options, readiness_of(form));
    for (size_t i = 0; !error && is_first && i < plan->n_self_checks; i++)
        error = clx_run_self_check(form, plan->self_checks[i]);
    return error;
}

void clx_close_kernels(clonx_model *model)
{
    for (size_t i = 0; i < model->form_count; i++)
        clx_kernels_close(&model->forms[i]->kernels);
}

/* Makes it the model's plan, or says why not. Fails only if all plans would: they share weights. */
static clonx_error *try_plan(clonx_model *model, size_t position,
                             const clonx_model_options *options, struct clx_rejection *rejection)
{
    const Bundle__Plan *plan = model->bundle.manifest->plans[position];
    rejection->reason = check_tuning(plan, &model->device->about);
    if (!rejection->reason)
        rejection->reason = check_needs(model, plan);
    if (!rejection->reason)
        clx_judge_plan(model, position, options);
    if (rejection->reason)
        return NULL;
    clonx_error *error = NULL;
    bool is_loading = false;
    for (size_t i = 0; !error && i < model->form_count; i++) {
        error = build_form(model->forms[i], position, options);
        is_loading = !error;
        if (is_loading)
            error = clx_load_weights(model->forms[i]);
    }
    const int32_t code = clonx_error_code(error);
    if (!error ||
        (is_loading && (code == CLONX_NO_MEMORY || code == CLONX_DAMAGED || code == CLONX_IO)))
        return error;
    clx_unload_weights(model);
    clx_close_kernels(model);
    model->plan = NULL;
    rejection->reason = error;
    rejection->has_failed = true;
    return NULL;
}

/* Tries in order the plans that suit the device, or those that do not. */
static clonx_error *try_plans(clonx_model *model, const clonx_model_options *options, bool suited)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    clonx_error *error = NULL;
    for (size_t i = 0; !error && !model->plan && i < manifest->n_plans; i++) {
        const Bundle__Plan *plan = manifest->plans[i];
        struct clx_rejection *rejection = &model->rejections[i];
        if (rejection->has_failed || (options->plan && strcmp(options->plan, plan->target) != 0))
            continue;
        clonx_error *misfit = clx_check_suits(plan, &model->device->about);
        if (misfit && suited) {
            rejection->reason = misfit;
        } else if (misfit || suited) {
            clonx_error_free(misfit);
            clonx_error_free(rejection->reason);
            error = try_plan(model, i, options, rejection);
        }
    }
    return error;
}

static clonx_error *no_such_plan(const Bundle__Manifest *manifest, const char *name)
{
    struct clx_text message = {0};
    clx_print(&message, "the bundle has no plan '%s'; choose one of", name);
    for (size_t i = 0; i < manifest->n_plans; i++)
        clx_print(&message, "%s %s", i ? "," : ":", manifest->plans[i]->target);
    return clx_error_from_text(CLONX_NO_PLAN, &message);
}

/* If one plan computes in doubles, all do. */
static const char *remedy(const clonx_model *model, const char *forced)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    const Bundle__Plan *last = manifest->plans[manifest->n_plans - 1];
    for (size_t i = 0; i < last->n_needs_extensions; i++)
        if (strcmp(last->needs_extensions[i], doubles) == 0 &&
            !clx_has_extension(&model->device->about, doubles))
            return "convert the model from float64 to float32 (docs/devices.md lists the few "
                   "operators that use it unasked)";
    if (forced)
        return "do not force a plan";
    return "compile the model for every target, force a plan that is only meant for other devices";
}

static clonx_error *no_plan_works(const clonx_model *model, const char *forced)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    struct clx_text reasons = {0};
    for (size_t i = 0; i < manifest->n_plans; i++)
        if (model->rejections[i].reason)
            clx_print(&reasons, "\n  %s: %s", manifest->plans[i]->target,
                      clonx_error_message(model->rejections[i].reason));
    clonx_error *error = NULL;
    if (reasons.failed)
        error = clx_out_of_memory();
    else if (!reasons.data)
        error = no_such_plan(manifest, forced);
    else
        error = clx_error(CLONX_NO_PLAN, "no plan works on %s; %s, or use another device:%s",
                          model->device->about.title, remedy(model, forced), reasons.data);
    free(reasons.data);
    return error;
}

clonx_error *clx_choose_plan(clonx_model *model, const clonx_model_options *options)
{
    /* Plans may share a target's name, so even a forced name gets one that suits if it can. */
    clonx_error *error = try_plans(model, options, true);
    if (!error && options->plan)
        error = try_plans(model, options, false);
    if (error)
        return error;
    return model->plan ? NULL : no_plan_works(model, options->plan);
}
