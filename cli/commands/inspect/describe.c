#include "cli/commands/inspect/describe.h"

#include "runtime/bundle/formula.h"

#include <inttypes.h>
#include <math.h>

static cJSON *describe_dim(const Bundle__Manifest *manifest, uint32_t index)
{
    const Bundle__Formula *formula = manifest->formulas[index];
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_CONSTANT)
        return cJSON_CreateNumber((double)formula->integer);
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL)
        return cJSON_CreateString(manifest->symbols[formula->integer]->name);
    return cJSON_CreateNull();
}

/* A double would round a large one. */
static cJSON *exact_integer(int64_t number)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64, number);
    return cJSON_CreateRaw(text);
}

static void describe_labels(const Bundle__Labels *labels, cJSON *port)
{
    const bool are_keys = labels->kind == BUNDLE__LABEL_KIND__LABELS_OF_COLUMNS;
    cJSON *array = cJSON_AddArrayToObject(port, are_keys ? "keys" : "strings");
    for (size_t i = 0; i < labels->n_texts; i++)
        cJSON_AddItemToArray(array, cJSON_CreateString(labels->texts[i]));
    for (size_t i = 0; i < labels->n_integers; i++)
        cJSON_AddItemToArray(array, exact_integer(labels->integers[i]));
}

static void describe_metadata(const Bundle__Metadata *metadata, cJSON *report)
{
    cJSON *object = cJSON_AddObjectToObject(report, "metadata");
    cJSON_AddStringToObject(object, "producer_name", metadata->producer_name);
    cJSON_AddStringToObject(object, "producer_version", metadata->producer_version);
    cJSON_AddStringToObject(object, "domain", metadata->domain);
    cJSON_AddStringToObject(object, "description", metadata->description);
    cJSON_AddStringToObject(object, "graph_name", metadata->graph_name);
    cJSON_AddStringToObject(object, "graph_description", metadata->graph_description);
    json_set(object, "version",
             metadata->version < 0 ? cJSON_CreateNull() : exact_integer(metadata->version));
    cJSON *properties = cJSON_AddObjectToObject(object, "properties");
    for (size_t i = 0; i < metadata->n_properties; i++)
        cJSON_AddStringToObject(properties, metadata->properties[i]->key,
                                metadata->properties[i]->value);
}

static void describe_port(const Bundle__Manifest *manifest, const union clx_value *typical,
                          const Bundle__Port *port, cJSON *object)
{
    cJSON_AddStringToObject(object, "name", port->name);
    cJSON_AddStringToObject(object, "type", clx_type_name((int32_t)port->type));
    cJSON *dims = cJSON_AddArrayToObject(object, "dims");
    cJSON *sizes = cJSON_AddArrayToObject(object, "typical_shape");
    for (size_t axis = 0; axis < port->n_dims; axis++) {
        cJSON_AddItemToArray(dims, describe_dim(manifest, port->dims[axis]));
        cJSON_AddItemToArray(sizes, cJSON_CreateNumber((double)typical[port->dims[axis]].integer));
    }
    if (port->labels)
        describe_labels(port->labels, object);
}

static void describe_symbol(const Bundle__Symbol *symbol, cJSON *object)
{
    cJSON_AddStringToObject(object, "name", symbol->name);
    cJSON_AddNumberToObject(object, "min", (double)symbol->min);
    cJSON_AddNumberToObject(object, "typical", (double)symbol->typical);
    cJSON_AddNumberToObject(object, "max", (double)symbol->max);
}

const bool *kernels_of_plan(struct cli *cli, const Bundle__Manifest *manifest,
                            const Bundle__Plan *plan)
{
    bool *used = arena_array(cli->arena, manifest->n_kernels, sizeof *used);
    for (size_t i = 0; i < plan->n_prepare; i++)
        used[plan->prepare[i]->kernel] = true;
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_LAUNCH)
            used[plan->run[i]->kernel] = true;
    return used;
}

/* At the typical sizes, with what the steps add to the arenas. */
static double arena_bytes(struct cli *cli, const union clx_value *typical, const Bundle__Plan *plan)
{
    double *grown = arena_array(cli->arena, plan->n_buffers, sizeof *grown);
    for (size_t i = 0; i < plan->n_run; i++) {
        const Bundle__Step *step = plan->run[i];
        if (step->kind == BUNDLE__STEP_KIND__STEP_RESERVE ||
            step->kind == BUNDLE__STEP_KIND__STEP_EXTEND)
            grown[step->target] = fmax(grown[step->target], (double)typical[step->formula].integer);
    }
    double bytes = 0;
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (plan->buffers[i]->kind == BUNDLE__BUFFER_KIND__BUFFER_ARENA)
            bytes += fmax(grown[i], (double)typical[plan->buffers[i]->bytes].integer);
    return bytes;
}

static double largest_weight_bytes(const union clx_value *typical, const Bundle__Plan *plan)
{
    double bytes = 0;
    for (size_t i = 0; i < plan->n_buffers; i++)
        if (clx_is_shared(plan->buffers[i]))
            bytes = fmax(bytes, (double)typical[plan->buffers[i]->bytes].integer);
    return bytes;
}

static void describe_plan(struct cli *cli, const Bundle__Manifest *manifest,
                          const union clx_value *typical, const Bundle__Plan *plan, cJSON *object)
{
    const bool *used = kernels_of_plan(cli, manifest, plan);
    int kernels = 0;
    int launches = 0;
    double flops = 0;
    for (size_t i = 0; i < manifest->n_kernels; i++)
        kernels += used[i];
    for (size_t i = 0; i < plan->n_run; i++) {
        if (plan->run[i]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH ||
            typical[plan->run[i]->items].integer <= 0)
            continue;
        launches++;
        flops += (double)typical[plan->run[i]->flops].integer;
    }

    cJSON_AddStringToObject(object, "target", plan->target);
    if (plan->tuned_for[0])
        cJSON_AddStringToObject(object, "tuned_for", plan->tuned_for);
    cJSON_AddNumberToObject(object, "kernels", kernels);
    cJSON_AddNumberToObject(object, "launches", launches);
    cJSON_AddNumberToObject(object, "flops", flops);
    cJSON_AddNumberToObject(object, "intermediate_bytes", arena_bytes(cli, typical, plan));
    cJSON_AddNumberToObject(object, "largest_weight_bytes", largest_weight_bytes(typical, plan));
}

static void describe_state(const Bundle__Manifest *manifest, const union clx_value *typical,
                           size_t state, cJSON *object)
{
    const Bundle__Port *input = manifest->inputs[clx_state_port(manifest, CLONX_INPUT, state)];
    const Bundle__Port *output = manifest->outputs[clx_state_port(manifest, CLONX_OUTPUT, state)];
    describe_port(manifest, typical, input, object);
    cJSON_AddStringToObject(object, "output", output->name);
    if (manifest->states[state]->appends)
        cJSON_AddNumberToObject(object, "append_axis", manifest->states[state]->axis);
}

void describe_bundle(struct cli *cli, const struct clx_bundle *bundle, cJSON *report)
{
    const Bundle__Manifest *manifest = bundle->manifest;
    union clx_value *typical = arena_array(cli->arena, manifest->n_formulas, sizeof *typical);
    clx_evaluate(manifest, NULL, typical);

    cJSON_AddStringToObject(report, "kind", "bundle");
    cJSON_AddNumberToObject(report, "format", bundle->version);
    cJSON_AddStringToObject(report, "producer", manifest->producer);
    cJSON_AddStringToObject(report, "precision", manifest->precision);
    cJSON_AddNumberToObject(report, "weight_bytes", (double)bundle->weight_bytes);
    cJSON *array = cJSON_AddArrayToObject(report, "inputs");
    for (size_t i = 0; i < clx_state_port(manifest, CLONX_INPUT, 0); i++)
        describe_port(manifest, typical, manifest->inputs[i], json_append_object(array));
    array = cJSON_AddArrayToObject(report, "outputs");
    for (size_t i = 0; i < clx_state_port(manifest, CLONX_OUTPUT, 0); i++) {
        const struct clx_bundle *form = clx_describing_form(bundle, CLONX_OUTPUT, i);
        describe_port(form->manifest, form->typical, form->manifest->outputs[i],
                      json_append_object(array));
    }
    array = cJSON_AddArrayToObject(report, "states");
    for (size_t i = 0; i < manifest->n_states; i++)
        describe_state(manifest, typical, i, json_append_object(array));
    array = cJSON_AddArrayToObject(report, "symbols");
    for (size_t i = 0; i < manifest->n_symbols; i++)
        if (!manifest->symbols[i]->alias[0])
            describe_symbol(manifest->symbols[i], json_append_object(array));
    cJSON_AddNumberToObject(report, "forms", (double)bundle->later_count + 1);
    array = cJSON_AddArrayToObject(report, "requirements");
    for (size_t i = 0; i < manifest->n_requirements; i++)
        if (!manifest->requirements[i]->guard)
            cJSON_AddItemToArray(array, cJSON_CreateString(manifest->requirements[i]->message));
    if (manifest->metadata)
        describe_metadata(manifest->metadata, report);
    array = cJSON_AddArrayToObject(report, "plans");
    for (size_t i = 0; i < manifest->n_plans; i++)
        describe_plan(cli, manifest, typical, manifest->plans[i], json_append_object(array));
}
