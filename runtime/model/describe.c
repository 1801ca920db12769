/* Writes the JSON of clonx_model_describe(). */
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

static void write_symbols(struct clx_text *json, const Bundle__Manifest *manifest)
{
    clx_json_raw(json, "symbols", "[");
    for (size_t i = 0; i < manifest->n_symbols; i++) {
        if (manifest->symbols[i]->alias[0])
            continue;
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "name", manifest->symbols[i]->name);
        clx_json_integer(json, "min", manifest->symbols[i]->min);
        clx_json_integer(json, "typical", manifest->symbols[i]->typical);
        clx_json_integer(json, "max", manifest->symbols[i]->max);
        clx_print(json, "}");
    }
    clx_print(json, "]");
}

static void write_dim(struct clx_text *json, const struct clx_bundle *bundle, uint32_t dim)
{
    const Bundle__Symbol *symbol = clx_as_symbol(bundle->manifest, dim);
    if (symbol)
        clx_json_string(json, NULL, symbol->name);
    else if (bundle->varies[dim])
        clx_json_raw(json, NULL, "null");
    else
        clx_json_integer(json, NULL, bundle->typical[dim].integer);
}

static void write_state(struct clx_text *json, const Bundle__Manifest *manifest, size_t index)
{
    const Bundle__Port *output = manifest->outputs[clx_state_port(manifest, CLONX_OUTPUT, index)];
    clx_json_string(json, "output", output->name);
    if (manifest->states[index]->appends)
        clx_json_integer(json, "append_axis", manifest->states[index]->axis);
}

static void write_labels(struct clx_text *json, const Bundle__Labels *labels)
{
    clx_json_raw(json, labels->kind == BUNDLE__LABEL_KIND__LABELS_OF_COLUMNS ? "keys" : "strings",
                 "[");
    for (size_t i = 0; i < labels->n_texts; i++)
        clx_json_string(json, NULL, labels->texts[i]);
    for (size_t i = 0; i < labels->n_integers; i++)
        clx_json_integer(json, NULL, labels->integers[i]);
    clx_print(json, "]");
}

static void write_ports(struct clx_text *json, const char *key, const clonx_model *model,
                        int32_t kind)
{
    clx_json_raw(json, key, "[");
    for (int32_t i = 0; i < clonx_model_count(model, kind); i++) {
        const struct clx_bundle *form = clx_describing_form(&model->bundle, kind, (size_t)i);
        const Bundle__Port *port =
            kind == CLONX_OUTPUT ? form->manifest->outputs[i] : clx_ports(model, kind)[i];
        clx_json_raw(json, NULL, "{");
        clx_json_string(json, "name", port->name);
        clx_json_string(json, "type", clx_type_name((int32_t)port->type));
        clx_json_raw(json, "dims", "[");
        for (size_t axis = 0; axis < port->n_dims; axis++)
            write_dim(json, form, port->dims[axis]);
        clx_print(json, "]");
        clx_json_raw(json, "typical_shape", "[");
        for (size_t axis = 0; axis < port->n_dims; axis++)
            clx_json_integer(json, NULL, form->typical[port->dims[axis]].integer);
        clx_print(json, "]");
        if (port->labels)
            write_labels(json, port->labels);
        if (kind == CLONX_STATE)
            write_state(json, model->bundle.manifest, (size_t)i);
        clx_print(json, "}");
    }
    clx_print(json, "]");
}

static void write_metadata(struct clx_text *json, const Bundle__Metadata *metadata)
{
    clx_json_raw(json, "metadata", "{");
    clx_json_string(json, "producer_name", metadata->producer_name);
    clx_json_string(json, "producer_version", metadata->producer_version);
    clx_json_string(json, "domain", metadata->domain);
    clx_json_string(json, "description", metadata->description);
    clx_json_string(json, "graph_name", metadata->graph_name);
    clx_json_string(json, "graph_description", metadata->graph_description);
    if (metadata->version < 0)
        clx_json_raw(json, "version", "null");
    else
        clx_json_integer(json, "version", metadata->version);
    clx_json_raw(json, "properties", "{");
    for (size_t i = 0; i < metadata->n_properties; i++) {
        clx_json_string(json, NULL, metadata->properties[i]->key); /* which needs escaping too */
        clx_print(json, ":");
        clx_json_string(json, NULL, metadata->properties[i]->value);
    }
    clx_print(json, "}}");
}

static bool waits_in_mid_run(const Bundle__Plan *plan)
{
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_READ ||
            plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_WHILE)
            return true;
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
    clx_json_raw(&text, "tuned", model->plan->tuned_for[0] ? "true" : "false");
    clx_json_raw(&text, "from_cache", model->kernels.from_cache ? "true" : "false");
    clx_json_integer(&text, "kernels", (int64_t)model->kernels.used);
    clx_json_integer(&text, "kernels_built", (int64_t)atomic_load(&model->kernels.built));
    clx_json_raw(&text, "enqueue_blocks", waits_in_mid_run(model->plan) ? "true" : "false");
    clx_json_string(&text, "precision", model->bundle.manifest->precision);
    clx_json_string(&text, "producer", model->bundle.manifest->producer);
    write_symbols(&text, model->bundle.manifest);
    write_ports(&text, "inputs", model, CLONX_INPUT);
    write_ports(&text, "outputs", model, CLONX_OUTPUT);
    write_ports(&text, "states", model, CLONX_STATE);
    if (model->bundle.manifest->metadata)
        write_metadata(&text, model->bundle.manifest->metadata);
    clx_print(&text, "}");
    return clx_export_json(&text, json);
}
