#include "cli/commands/inspect/describe.h"

#include "runtime/bundle/description.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static cJSON *exact_integer(int64_t number)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64, number);
    return cJSON_CreateRaw(text);
}

/* cJSON has parsed every number as a double, which may round these 64-bit integers. */
static void restore_integers(const Bundle__Manifest *manifest, cJSON *report)
{
    if (manifest->metadata && manifest->metadata->version >= 0)
        json_set(json_field(report, "metadata"), "version",
                 exact_integer(manifest->metadata->version));
    Bundle__Port *const *output = manifest->outputs;
    cJSON *port = NULL;
    cJSON_ArrayForEach (port, json_field(report, "outputs")) {
        const Bundle__Labels *labels = (*output++)->labels;
        if (!labels || labels->n_integers == 0)
            continue;
        cJSON *keys = cJSON_CreateArray();
        for (size_t i = 0; i < labels->n_integers; i++)
            cJSON_AddItemToArray(keys, exact_integer(labels->integers[i]));
        json_set(port, "keys", keys);
    }
}

const bool *kernels_of_plan(struct cli *cli, const Bundle__Manifest *manifest,
                            const Bundle__Plan *plan)
{
    bool *used = arena_array(cli->arena, manifest->n_kernels, sizeof *used);
    for (size_t i = 0; i < plan->n_prepare; i++)
        used[plan->prepare[i]->kernel] |= !plan->prepare[i]->is_substitute;
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_LAUNCH)
            used[plan->run[i]->kernel] |= !plan->run[i]->is_substitute;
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

/* The object for the program's device and driver, which is added to the array if need be. */
static cJSON *find_binaries(struct cli *cli, cJSON *array, const Bundle__Plan *plan,
                            const Bundle__Program *program)
{
    const char *key = arena_printf(cli->arena, "%016" PRIx64, program->device_key);
    cJSON *object = NULL;
    cJSON_ArrayForEach (object, array)
        if (strcmp(json_text(object, "key"), key) == 0 &&
            strcmp(json_text(object, "plan"), plan->target) == 0)
            return object;
    object = json_append_object(array);
    cJSON_AddStringToObject(object, "device", program->device);
    cJSON_AddStringToObject(object, "driver", program->driver);
    cJSON_AddStringToObject(object, "key", key);
    cJSON_AddStringToObject(object, "plan", plan->target);
    cJSON_AddNumberToObject(object, "programs", 0);
    cJSON_AddNumberToObject(object, "bytes", 0);
    return object;
}

static void add_to_number(cJSON *object, const char *key, double amount)
{
    json_set(object, key, cJSON_CreateNumber(json_number(object, key) + amount));
}

static void count_binaries(struct cli *cli, const Bundle__Manifest *form, cJSON *array)
{
    for (size_t p = 0; p < form->n_plans; p++) {
        const Bundle__Plan *plan = form->plans[p];
        for (size_t i = 0; i < plan->n_programs; i++) {
            cJSON *object = find_binaries(cli, array, plan, plan->programs[i]);
            add_to_number(object, "programs", 1);
            add_to_number(object, "bytes", (double)plan->programs[i]->binary.len);
        }
    }
}

cJSON *describe_bundle(struct cli *cli, const struct clx_bundle *bundle)
{
    const Bundle__Manifest *manifest = bundle->manifest;
    struct clx_text text = {0};
    clx_print(&text, "{");
    clx_describe_bundle(&text, bundle);
    clx_print(&text, "}");
    arena_defer(cli->arena, free, text.data);
    if (text.failed)
        arena_exhausted(cli->arena);
    cJSON *report = json_parse(cli->arena, text.data, NULL);
    ensure(cli->arena, report != NULL);
    restore_integers(manifest, report);

    cJSON_AddStringToObject(report, "kind", "bundle");
    cJSON_AddNumberToObject(report, "format", bundle->version);
    cJSON_AddNumberToObject(report, "weight_bytes", (double)bundle->weight_bytes);
    cJSON_AddNumberToObject(report, "forms", (double)bundle->later_count + 1);
    cJSON *array = cJSON_AddArrayToObject(report, "requirements");
    for (size_t i = 0; i < manifest->n_requirements; i++)
        if (!manifest->requirements[i]->guard)
            cJSON_AddItemToArray(array, cJSON_CreateString(manifest->requirements[i]->message));
    array = cJSON_AddArrayToObject(report, "plans");
    for (size_t i = 0; i < manifest->n_plans; i++)
        describe_plan(cli, manifest, bundle->typical, manifest->plans[i],
                      json_append_object(array));
    array = cJSON_AddArrayToObject(report, "binaries");
    count_binaries(cli, manifest, array);
    for (size_t i = 0; i < bundle->later_count; i++)
        count_binaries(cli, bundle->later_forms[i].manifest, array);
    return report;
}
