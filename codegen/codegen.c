#include "codegen/codegen.h"

#include "codegen/bundle/manifest.h"
#include "codegen/matrix/unit.h"

#include <string.h>

enum {
    LEAST_SAVED_LAUNCHES = 16 /* that repay a plan's longer build and its self-check */
};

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

static bool has_work_for_matrix_units(const struct graph *g)
{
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
    const struct matrix_unit *unit = target->matrix_unit;
    return options->targets.count == 0 &&
           (!unit || has_work_for_matrix_units(g) ||
            (unit->chaining && g->nodes.count > LEAST_SAVED_LAUNCHES));
}

static int count_saved_launches(const struct plan *plan)
{
    int count = 0;
    for (int i = 0; i < plan->run.count; i++) {
        if (plan->run.items[i].member_count > 0)
            count += plan->run.items[i].member_count - 1;
    }
    return count;
}

/* With no work for its matrix unit, a plan differs from that of `gpu` only by its chains. */
static bool is_worth_keeping(const struct graph *g, const struct codegen_options *options,
                             const struct plan *plan)
{
    return options->targets.count > 0 || !plan->target->matrix_unit ||
           has_work_for_matrix_units(g) || count_saved_launches(plan) >= LEAST_SAVED_LAUNCHES;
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
        struct plan *plan = plan_for_target(g, &targets[i], options->schedule);
        if (is_worth_keeping(g, options, plan))
            list_push(g->arena, &plans, plan);
    }
    struct manifest manifest;
    return build_manifest(g, plans.items, plans.count, &manifest, err) &&
           write_bundle(g->arena, &manifest, out, err);
}
