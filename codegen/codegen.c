#include "codegen/codegen.h"

#include "codegen/manifest.h"
#include "codegen/matrix/unit.h"

#include <string.h>

bool codegen_check_options(const struct codegen_options *options, struct arena *arena,
                           struct error *err)
{
    struct writer known = {.arena = arena};
    for (int i = 0; i < target_count; i++)
        writer_printf(&known, "%s%s", i > 0 ? ", " : "", targets[i].name);
    for (int i = 0; i < options->targets.count; i++) {
        if (!find_target(options->targets.items[i]))
            return error_set(err, "there is no target '%s'; choose from %s",
                             options->targets.items[i], writer_text(&known));
    }
    return true;
}

/* Otherwise the target's plan would be that of `gpu`. */
static bool has_work_for(const struct graph *g, const struct matrix_unit *unit)
{
    if (unit->chaining && g->nodes.count >= SHORTEST_CHAIN)
        return true;
    for (int i = 0; i < g->nodes.count; i++) {
        if (suits_matrix_units(g->nodes.items[i]))
            return true;
    }
    return false;
}

bool codegen_wants_target(const struct graph *g, const struct codegen_options *options,
                          const struct target *target)
{
    for (int i = 0; i < options->targets.count; i++) {
        if (strcmp(options->targets.items[i], target->name) == 0)
            return true;
    }
    return options->targets.count == 0 && (!target->matrix_unit || has_work_for(g, target->matrix_unit));
}

static struct plan *tuned_plan(struct graph *g, const struct tuning *tuning)
{
    struct plan *plan = plan_with_schedules(g, tuning->target, tuning->schedules);
    plan->device = tuning->device;
    return plan;
}

bool codegen_write_bundle(struct graph *g, const struct codegen_options *options, FILE *out,
                          struct error *err)
{
    if (!codegen_check_options(options, g->arena, err))
        return false;
    LIST(struct plan *) plans = {0};
    for (int i = 0; i < target_count; i++) {
        if (!codegen_wants_target(g, options, &targets[i]))
            continue;
        for (int j = 0; j < options->tunings.count; j++) {
            if (options->tunings.items[j].target == &targets[i])
                list_push(g->arena, &plans, tuned_plan(g, &options->tunings.items[j]));
        }
        list_push(g->arena, &plans, plan_for_target(g, &targets[i], options->schedule));
    }
    struct manifest manifest;
    return build_manifest(g, plans.items, plans.count, &manifest, err) &&
           write_bundle(g->arena, &manifest, out, err);
}
