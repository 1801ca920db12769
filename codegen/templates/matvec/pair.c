/* Fuses two matrix-vector products, such as those of a squeeze-and-excite block, which take a
 * GPU less time than their launches do. */
#include "codegen/templates/matvec/matvec.h"

#include "base/integers.h"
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

static int64_t count_units(const struct problem *p)
{
    return divide_up(p->contraction->extents[AXIS_N]->max, unit_columns(p->view));
}

/* Several units for each work-item leave more of them to share a sum. */
static struct schedule fit_in_one_tile(const struct problem *p)
{
    const struct weight_layout *layout = p->view;
    const int most_units = layout->axis == AXIS_K ? MOST_UNITS : 1;
    struct schedule s = {"matvec", .item_m = 1, .tile_n = 1};
    while ((int64_t)s.tile_n * most_units < count_units(p))
        s.tile_n *= 2;
    s.item_n = (int)divide_up(count_units(p), s.tile_n);
    s.slices = p->gen.target->group_size / s.tile_n;
    return s;
}

static struct schedule spread_over_groups(const struct problem *p)
{
    const int group_size = p->gen.target->group_size;
    const int64_t steps = p->contraction->extents[AXIS_K]->max / step_depth(p->view);
    struct schedule s = {"matvec", .item_m = 1, .item_n = 1, .slices = 1};
    while (s.slices * STEPS_PER_SLICE < steps && s.slices < group_size &&
           count_units(p) * s.slices * 2 <= (int64_t)MOST_GROUPS * group_size)
        s.slices *= 2;
    s.tile_n = group_size / s.slices;
    return s;
}

struct launch *write_matvec_pair(const struct problem *first, const struct problem *second)
{
    const struct contraction *c = first->contraction;
    if (!first->gen.target->has_local_memory || !feeds(first->gen.g, c, second->contraction) ||
        c->extents[AXIS_N]->max * c->extents[AXIS_K]->max > MOST_REPEATED_WEIGHTS)
        return NULL;
    const struct variant pair[] = {{first, .schedule = fit_in_one_tile(first)},
                                   {second, .schedule = spread_over_groups(second)}};
    if (!matvec_fits(first, &pair[0].schedule) || !matvec_fits(second, &pair[1].schedule) ||
        count_units(second) > (int64_t)MOST_GROUPS * pair[1].schedule.tile_n)
        return NULL;
    return write_matvecs(pair);
}
