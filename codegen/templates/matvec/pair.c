/* The two products of a squeeze-and-excite block take a GPU less time than their launches do. */
#include "codegen/templates/matvec/matvec.h"

#include "ir/address.h"

enum {
    MOST_REPEATED_WEIGHTS = 64 * 1024,
    MOST_GROUPS = 32, /* for each row */
    MOST_UNITS = 4,
    STEPS_PER_SLICE = 4
};

/* Whether the second's rows are the first's results, and it uses those for nothing else. */
static bool feeds(struct graph *g, const struct contraction *first,
                  const struct contraction *second)
{
    const struct flat_store *store = first->stores.items;
    expr load = expr_as_load(second->a.element);
    if (first->stores.count != 1 || !load || load->source != store->target ||
        !expr_is(first->extents[AXIS_BATCH], 1) || !expr_is(second->extents[AXIS_BATCH], 1) ||
        first->extents[AXIS_M] != second->extents[AXIS_M] ||
        first->extents[AXIS_N] != second->extents[AXIS_K])
        return false;
    for (int i = 0; i < second->stores.count; i++) {
        if (expr_loads(g, second->stores.items[i].element, store->target))
            return false;
    }
    const expr point[FLAT_AXES] = {[AXIS_N] = expr_var(g, AXIS_K, second->extents[AXIS_K])};
    return expr_substitute(g, store->address, point, FLAT_AXES) == load_address(g, load);
}

static int64_t count_units(const struct matvec_stage *stage)
{
    const int columns = unit_columns(&stage->layout);
    return (stage->c->extents[AXIS_N]->max + columns - 1) / columns;
}

static struct matvec_stage begin_stage(const struct generator *gen, const struct contraction *c)
{
    return (struct matvec_stage){
        c,
        find_weight_layout(gen->g, gen->target, c),
        {"matvec", .item_m = 1, .item_n = 1, .tile_n = 1, .slices = 1}};
}

/* Several units for each work-item leave more of them to share a sum. */
static void fit_in_one_tile(const struct target *target, struct matvec_stage *stage)
{
    struct schedule *s = &stage->schedule;
    const int64_t units = count_units(stage);
    const int most_units = stage->layout.axis == AXIS_K ? MOST_UNITS : 1;
    while ((int64_t)s->tile_n * most_units < units)
        s->tile_n *= 2;
    s->item_n = (int)((units + s->tile_n - 1) / s->tile_n);
    s->slices = target->group_size / s->tile_n;
}

static void spread_over_groups(const struct target *target, struct matvec_stage *stage)
{
    struct schedule *s = &stage->schedule;
    const int64_t steps = stage->c->extents[AXIS_K]->max / step_depth(&stage->layout);
    while (s->slices * STEPS_PER_SLICE < steps && s->slices < target->group_size &&
           count_units(stage) * s->slices * 2 <= (int64_t)MOST_GROUPS * target->group_size)
        s->slices *= 2;
    s->tile_n = target->group_size / s->slices;
}

struct launch *write_matvec_pair(const struct generator *gen, const struct contraction *first,
                                 const struct contraction *second)
{
    const struct target *target = gen->target;
    if (!target->has_local_memory || !feeds(gen->g, first, second) ||
        first->extents[AXIS_N]->max * first->extents[AXIS_K]->max > MOST_REPEATED_WEIGHTS)
        return NULL;
    struct matvec_stage stages[] = {begin_stage(gen, first), begin_stage(gen, second)};
    fit_in_one_tile(target, &stages[0]);
    spread_over_groups(target, &stages[1]);
    if (!matvec_fits(target, &stages[0].layout, &stages[0].schedule) ||
        !matvec_fits(target, &stages[1].layout, &stages[1].schedule) ||
        count_units(&stages[1]) > (int64_t)MOST_GROUPS * stages[1].schedule.tile_n)
        return NULL;
    return write_matvecs(gen, stages);
}
