#include "codegen/codegen.h"

#include "codegen/manifest.h"

#include <string.h>

static bool check_targets(struct graph *g, const struct codegen_options *options, struct error *err)
{
    struct writer known = {.arena = g->arena};
    for (int i = 0; i < target_count; i++)
        writer_printf(&known, "%s%s", i > 0 ? ", " : "", targets[i].name);
    for (int i = 0; i < options->targets.count; i++) {
        if (!find_target(options->targets.items[i]))
            return error_set(err, "there is no target '%s'; choose from %s",
                             options->targets.items[i], writer_text(&known));
    }
    return true;
}

static bool is_wanted(const struct codegen_options *options, const struct target *target)
{
    for (int i = 0; i < options->targets.count; i++) {
        if (strcmp(options->targets.items[i], target->name) == 0)
            return true;
    }
    return options->targets.count == 0;
}

bool codegen_write_bundle(struct graph *g, const struct codegen_options *options, FILE *out,
                          struct error *err)
{
    if (!check_targets(g, options, err))
        return false;
    LIST(struct plan *) plans = {0};
    for (int i = 0; i < target_count; i++) {
        if (is_wanted(options, &targets[i]))
            list_push(g->arena, &plans, plan_for_target(g, &targets[i], options->schedule));
    }
    struct manifest manifest;
    return build_manifest(g, plans.items, plans.count, &manifest, err) &&
           write_bundle(g->arena, &manifest, out, err);
}
