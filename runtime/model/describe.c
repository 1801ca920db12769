/* Writes the JSON of clonx_model_describe(). */
#include "runtime/bundle/description.h"
#include "runtime/model/model.h"
#include "runtime/support/abi.h"

static void write_rejections(struct clx_text *json, const clonx_model *model)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    clx_json_raw(json, "rejected_plans", "[");
    for (size_t i = 0; i < manifest->n_plans; i++) {
        if (!model->rejections[i].reason)
            continue;
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "plan", manifest->plans[i]->target);
        clx_json_string(json, "reason", clonx_error_message(model->rejections[i].reason));
        clx_json_raw(json, "failed", model->rejections[i].has_failed ? "true" : "false");
        clx_print(json, "}");
    }
    clx_print(json, "]");
}

static void write_trials(struct clx_text *json, const clonx_model *model)
{
    clx_json_raw(json, "trials", "[");
    for (size_t i = 0; i < model->bundle.manifest->n_plans; i++) {
        const struct clx_text *verdicts = &model->rejections[i].verdicts;
        json->failed |= verdicts->failed;
        if (verdicts->data)
            clx_json_raw(json, NULL, verdicts->data);
    }
    clx_print(json, "]");
}

/* Only if there are any. Later forms share the first one's kernels, but each builds its own. */
static void write_replacements(struct clx_text *json, const clonx_model *model)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    bool has_any = false;
    for (size_t i = 0; i < manifest->n_kernels; i++) {
        const clonx_error *excess = NULL;
        for (size_t f = 0; !excess && f < model->form_count; f++)
            excess = atomic_load(&model->forms[f]->kernels.items[i].excess);
        if (!excess)
            continue;
        if (!has_any)
            clx_json_raw(json, "replaced_kernels", "[");
        has_any = true;
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "kernel", manifest->kernels[i]->name);
        clx_json_string(json, "reason", clonx_error_message(excess));
        clx_print(json, "}");
    }
    clx_print(json, "%s", has_any ? "]" : "");
}

static bool waits_in_mid_run(const clonx_model *model)
{
    for (size_t f = 0; f < model->form_count; f++) {
        const Bundle__Plan *plan = model->forms[f]->plan;
        for (size_t i = 0; i < plan->n_run; i++)
            if (plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_READ ||
                plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_WHILE)
                return true;
    }
    return false;
}

clonx_error *clonx_model_describe(const clonx_model *model, char **json)
{
    if (json)
        *json = NULL;
    if (!model || !json)
        return clx_null_argument(__func__);
    model = clx_latest_model(model);
    struct clx_text text = {0};
    clx_print(&text, "{");
    clx_json_string(&text, "device", model->device->about.title);
    if (model->device->passed_over)
        clx_json_string(&text, "passed_over", clonx_error_message(model->device->passed_over));
    clx_json_string(&text, "driver", model->device->about.driver);
    clx_json_string(&text, "plan", model->plan->target);
    write_rejections(&text, model);
    write_replacements(&text, model);
    clx_json_raw(&text, "tuned", model->plan->tuned_for[0] ? "true" : "false");
    clx_json_raw(&text, "from_cache", model->kernels.from_cache ? "true" : "false");
    if (model->fallback.origin.supplier)
        clx_json_raw(&text, "bundle_from_cache", model->bundle_from_cache ? "true" : "false");
    clx_json_integer(&text, "kernels", (int64_t)model->kernels.used);
    clx_json_integer(&text, "kernels_built", (int64_t)atomic_load(&model->kernels.built));
    clx_json_raw(&text, "enqueue_blocks", waits_in_mid_run(model) ? "true" : "false");
    clx_json_integer(&text, "kernels_from_binaries",
                     (int64_t)atomic_load(&model->kernels.from_bundle));
    clx_json_raw(&text, "draws", clx_draws(model) ? "true" : "false");
    write_trials(&text, model);
    clx_describe_bundle(&text, &model->bundle);
    clx_print(&text, "}");
    return clx_export_json(&text, json);
}
