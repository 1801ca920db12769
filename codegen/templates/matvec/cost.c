/* Chooses how a matrix-vector product is divided among work-items. */
#include "codegen/templates/matvec/stream.h"

#include "base/integers.h"

enum {
    MOST_UNITS = 4,
    FEW_EXPERTS = 4,
    STRIP_LINES = 2,       /* cache lines in the widest strip of a matrix that a group reads */
    STREAM_REGISTERS = 48, /* that a work-item needs besides its rows */
    SLAB_STEPS = 8,        /* what starting a slab costs a team, in idle work-items */
    MOST_TEAM_OUTPUTS = 32 /* more would take so much local memory that few groups fit a unit */
};

/* What there is to share out: each unit of columns takes `steps` loads. */
struct work {
    int64_t units;
    int64_t steps;
    int64_t blocks; /* of rows, in all batches */
};

/* A mixture's typical sizes may be those of a prompt, which this template never serves. */
static int64_t typical_batch(const struct problem *p)
{
    const struct contraction *c = p->contraction;
    const int64_t batch = typical_size(p->gen.g, c->extents[AXIS_BATCH]);
    return c->b.choice ? smaller(batch, FEW_EXPERTS) : batch;
}

static int64_t count_items(const struct work *work, const struct schedule *s)
{
    return work->blocks * divide_up(work->units, s->item_n) * s->slices;
}

static bool has_enough_groups(const struct target *target, const struct work *work,
                              const struct schedule *s)
{
    return count_items(work, s) / s->slices / s->tile_n >= target->busy_items / target->group_size;
}

/* Columns that share a work-item share its loads of the rows. */
static void share_along_depth(const struct target *target, const struct weight_layout *layout,
                              const struct work *work, struct schedule *s)
{
    const int most_units = layout->field.value ? MOST_UNITS : MOST_UNITS / 2;
    while (s->item_n < most_units &&
           work->units * work->steps / s->item_n >= 2 * (int64_t)target->busy_items)
        s->item_n *= 2;
    while (2 * s->slices <= work->steps && 2 * s->slices <= target->group_size &&
           (s->slices < LINE_SLICES || count_items(work, s) < target->busy_items))
        s->slices *= 2;
    s->tile_n = target->group_size / s->slices;
    while (s->tile_n > 1 && s->tile_n * s->slices > target->efficient_group_size &&
           !has_enough_groups(target, work, s))
        s->tile_n /= 2;
}

/* A group reads a strip of the matrix: as wide as leaves enough groups, and a sector at least. */
static void share_along_columns(const struct target *target, int chunk_bytes,
                                const struct work *work, struct schedule *s)
{
    s->tile_n =
        smaller(STRIP_LINES * target->gpu->line_bytes / chunk_bytes, target->efficient_group_size);
    while (s->tile_n * chunk_bytes > target->gpu->sector_bytes &&
           !has_enough_groups(target, work, s))
        s->tile_n /= 2;
    while (2 * s->slices <= work->steps && 2 * s->slices * s->tile_n <= target->group_size)
        s->slices *= 2;
    while (s->tile_n * s->slices < target->efficient_group_size && s->tile_n < work->units)
        s->tile_n *= 2;
}

static int chunk_bytes(const struct contraction *c, const struct weight_layout *layout)
{
    if (layout->field.value)
        return layout->chunk * layout->field.bits / 8;
    if (!c->b.packs_at_load)
        return layout->chunk;
    return layout->chunk * (expr_holds_halves(c->b.element) ? 2 : 4);
}

struct schedule choose_matvec(const struct problem *p)
{
    const struct target *target = p->gen.target;
    const struct contraction *c = p->contraction;
    const struct weight_layout *layout = p->view;
    const int columns = unit_columns(layout);
    /* Where the rows vary, one is the count that matters. */
    const int64_t rows = expr_is_const(c->extents[AXIS_M]) ? c->extents[AXIS_M]->max : 1;
    struct schedule s = {"matvec", .item_m = 1, .item_n = 1, .tile_n = 1, .slices = 1};
    while (s.item_m < rows && s.item_m < FEW_ROWS &&
           (s.item_m + 1) * columns <= 4 * target->vector_width)
        s.item_m++;
    const struct work work = {divide_up(c->extents[AXIS_N]->max, columns),
                              c->extents[AXIS_K]->max / step_depth(layout),
                              typical_batch(p) * divide_up(rows, s.item_m)};
    if (target->has_local_memory && layout->axis == AXIS_K)
        share_along_depth(target, layout, &work, &s);
    else if (target->has_local_memory)
        share_along_columns(target, chunk_bytes(c, layout), &work, &s);
    else if (target->runs_items_serially)
        s.item_n = work.units < MOST_UNITS ? (int)work.units : MOST_UNITS;
    return s;
}

bool suits_stream(const struct target *target, const struct contraction *c,
                  const struct weight_layout *layout)
{
    return target->has_local_memory && layout->field.value && layout->axis == AXIS_K &&
           c->extents[AXIS_K]->max / layout->chunk >= SLICE_MULTIPLE;
}

/* The work-items that a column takes in all its slabs, with those that idle. */
static double team_cost(const struct problem *p, const struct schedule *s)
{
    const struct weight_layout *layout = p->view;
    const int subgroup = p->gen.target->gpu->subgroup_size;
    const int64_t slabs =
        divide_up(p->contraction->extents[AXIS_K]->max / layout->chunk, s->slices);
    const int64_t items = divide_up((int64_t)s->tile_n * s->slices, subgroup) * subgroup;
    return (double)slabs * ((double)items / s->tile_n + SLAB_STEPS);
}

/* Teams share the staging of the rows, so a group has as many as fit. Several rows take so many
 * registers that smaller groups fill a compute unit better. */
static struct schedule shape_teams(const struct problem *p, struct schedule s)
{
    const int largest = p->gen.target->group_size / (s.item_m > 1 ? 2 : 1);
    struct schedule best = {0};
    for (s.slices = SLICE_MULTIPLE; s.slices <= largest; s.slices += SLICE_MULTIPLE) {
        for (s.tile_n = largest / s.slices; 2 * s.tile_n * s.slices >= largest; s.tile_n--) {
            if (stream_fits(p, &s) && (!best.slices || team_cost(p, &s) < team_cost(p, &best)))
                best = s;
        }
    }
    return best;
}

/* As many as let all the groups run at once. If a group cannot take so many, the waves are even. */
static int count_passes(const struct problem *p, const struct schedule *s, int64_t row_blocks)
{
    const int64_t teams =
        row_blocks * typical_batch(p) * divide_up(p->contraction->extents[AXIS_N]->max, s->item_n);
    const int64_t room = p->gen.target->busy_items / (s->item_m > 2 ? 2 : 1);
    const int64_t passes = larger(1, divide_up(teams * s->slices, room));
    const int64_t most =
        larger(1, smaller(s->slices, MOST_TEAM_OUTPUTS) / ((int64_t)s->item_m * s->item_n));
    return (int)divide_up(passes, divide_up(passes, most));
}

struct schedule choose_stream(const struct problem *p, int rows)
{
    const struct weight_layout *layout = p->view;
    const int most_rows = (p->gen.target->gpu->item_registers - STREAM_REGISTERS) / layout->chunk;
    const int64_t blocks = divide_up(rows, larger(1, smaller(most_rows, FEW_ROWS)));
    struct schedule s = {"matvec", .item_m = (int)divide_up(rows, blocks), .stages = 1};
    s.item_n = s.item_m > 1 ? MOST_STREAMED_COLUMNS / 2 : MOST_STREAMED_COLUMNS;
    s = shape_teams(p, s);
    ensure(p->gen.g->arena, s.item_m > 0 && s.item_n > 0);
    s.stages = count_passes(p, &s, blocks);
    while (!stream_fits(p, &s))
        s.stages--;
    return s;
}
