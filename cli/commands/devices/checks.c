#include "cli/commands/devices/checks.h"

#include "codegen/tuning/candidates.h"
#include "codegen/tuning/sites.h"
#include "codegen/units/unit.h"
#include "passes/pipeline.h"

/* A cost model keeps a second instruction for a type for products far larger than the samples'. */
static void add_later_instructions(struct arena *arena, const struct matrix_unit *unit,
                                   const struct sample_graph *sample, struct check_list *checks)
{
    for (int i = 0; unit && i < MOST_INSTRUCTIONS && unit->instructions[i]; i++) {
        const struct mma *mma = unit->instructions[i];
        if (mma->operand != sample->operand || mma == find_instruction(unit, mma->operand, 0))
            continue;
        const char *name = arena_printf(arena, "%s, by %d lanes", sample->name, mma->lanes);
        list_push(arena, checks, ((struct check){name, sample, mma->lanes}));
    }
}

struct check_list list_checks(struct arena *arena, const struct target *target)
{
    struct check_list checks = {0};
    for (int i = 0; i < sample_graph_count; i++) {
        const struct sample_graph *sample = &sample_graphs[i];
        /* Without an instruction for it, tf32 is the same as fp32. */
        if (sample->operand == TYPE_F32 && !find_instruction(target->matrix_unit, TYPE_F32, 0))
            continue;
        list_push(arena, &checks, ((struct check){sample->name, sample, 0}));
        add_later_instructions(arena, target->matrix_unit, sample, &checks);
    }
    return checks;
}

/* A matrix unit's schedules give the instruction's lanes as their width. For an attention, the
 * candidates all have the instruction that the cost model takes. */
static const struct schedule *schedule_with(struct graph *g, const struct workload *workload,
                                            const struct target *target, int lanes)
{
    const struct mma *mma = find_instruction(target->matrix_unit, TYPE_F16, lanes);
    if (workload->count > 1 && mma) {
        const struct schedule s = {"attention", lanes, mma->m, mma->m, mma->m, mma->m, .slices = 1};
        return arena_copy(g->arena, &s, sizeof s);
    }
    const struct candidates all = list_candidates(g, workload, target, g->arena);
    const struct candidate *best = NULL;
    for (int i = 0; i < all.list.count; i++) {
        const struct candidate *c = &all.list.items[i];
        if (c->schedule.width == lanes && (!best || c->cost < best->cost))
            best = c;
    }
    return best ? &best->schedule : NULL;
}

static const struct schedule **schedules_with(struct graph *g, const struct target *target,
                                              int lanes)
{
    const struct schedule **schedules =
        arena_array(g->arena, (size_t)g->nodes.count, sizeof(const struct schedule *));
    const struct site_list sites = find_sites(g, target);
    for (int n = 0; n < sites.count; n++) {
        const struct site *site = &sites.items[n];
        const struct schedule *s = schedule_with(g, &site->workload, target, lanes);
        for (int i = 0; i < site->positions.count; i++)
            schedules[site->positions.items[i]] = s;
    }
    return schedules;
}

struct plan *plan_graph(struct graph *g, enum precision precision, const struct target *target,
                        int lanes, struct error *err)
{
    if (!run_pipeline(g, &(struct pass_options){.precision = precision}, NULL, err))
        return NULL;
    const struct plan_request request = {target,
                                         .tuned = lanes ? schedules_with(g, target, lanes) : NULL};
    return make_plan(g, &request, err);
}
