/* The integer GEMM's row in the table: its schedules, their cost, and how it packs its operands. */
#include "base/integers.h"
#include "codegen/lower/packing.h"
#include "codegen/templates/blocked/quads.h"
#include "ir/centred.h"

#include <math.h>

enum {
    SMALL_WEIGHT = 64, /* two products with 255 fit 16 bits */
    MOST_ROWS = 8,
    MOST_VECTORS = 4,
    MOST_PASSES = 16,
    FEW_ROWS = 2,
    MANY_ROWS = 64,
    SPARE_REGISTERS = 2 /* for a row and a product */
};

static expr match(struct problem *p)
{
    const bool suits = p->gen.target->needs_mixed_signs && is_integer_product(p->node);
    expr sizes = suits ? match_matrices(p) : expr_bool(p->gen.g, false);
    const struct contraction *c = p->contraction;
    return expr_bool(p->gen.g, expr_is(sizes, 1) && c->a.bytes == TYPE_U8 && c->b.bytes == TYPE_I8);
}

/* As quantisers make them when they reduce the range to seven bits. */
static bool has_small_weights(struct graph *g, const struct contraction *c)
{
    struct centred weights;
    if (!as_centred(g, c->b.element, &weights))
        return false;
    expr load = unflipped(weights.byte) ? unflipped(weights.byte) : weights.byte;
    if (load->op != OP_LOAD || !load->source->data)
        return false;
    const uint8_t *bytes = load->source->data;
    const size_t count = constant_bytes(load->source);
    const int lowest = (load->type == TYPE_U8 ? -INT8_MIN : 0) - SMALL_WEIGHT;
    size_t i = 0;
    while (i < count && (uint8_t)(bytes[i] - lowest) <= 2 * SMALL_WEIGHT)
        i++;
    return i == count;
}

/* The view is the largest `tile_k` that the weights allow. */
static void prepare(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    if (row_quads_at_once(g, c, 1) == 0)
        pack_operand_as(g, c, &c->a, 1, c->a.bytes, QUAD_BYTES);
    const int steps = has_small_weights(g, c) ? QUAD_BYTES : 0;
    p->view = arena_copy(g->arena, &steps, sizeof steps);
}

static int whole_steps(const struct problem *p)
{
    return *(const int *)p->view;
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    return blocked_fits(p, s) && s->width >= LEAST_QUADS && is_power_of_two(s->width) &&
           s->tile_m > 0 && s->tile_n > 0 && s->tile_n % s->item_n == 0 &&
           (s->tile_k == 0 || s->tile_k == whole_steps(p));
}

/* If the number of rows varies, a few of them have a variant of their own. */
static double typical_extent(const struct problem *p, enum flat_axis axis)
{
    expr extent = p->contraction->extents[axis];
    const bool is_many = axis == AXIS_M && !expr_is_const(extent);
    return fmax((double)typical_size(p->gen.g, extent),
                is_many ? fmin(MANY_ROWS, (double)extent->max) : 1);
}

/* Those of one core, if all of them share the work-items. */
static double cycles(const struct problem *p, const struct schedule *s)
{
    const struct core *core = p->gen.target->core;
    const double rows = typical_extent(p, AXIS_M);
    const double columns = typical_extent(p, AXIS_N);
    const double steps = typical_extent(p, AXIS_K) / STAGED_BYTES_PER_STEP;
    const double vectors = (double)s->item_n / s->width;
    const double blocks = ceil(rows / s->tile_m);
    const double groups = ceil(columns / s->tile_n);
    const double panels = ceil(columns / s->item_n);
    const double tile = steps * step_cycles(core, s) + s->item_m * vectors * core->store_cycles;
    const double staging =
        steps * core->unpacking_cycles / 2 *
        ((s->tile_k ? 1 : 4) * blocks * panels * vectors / 4 + groups * rows / s->width);
    const double items = typical_extent(p, AXIS_BATCH) * blocks * groups;
    const double item = (ceil(rows / s->item_m) * panels * tile + staging) / (blocks * groups);
    return (item + core->item_cycles / 16) * (items / core->count + 0.5);
}

/* The size of each part, if `count` things are shared evenly among parts of at most `most`. */
static int even_share(double count, int most)
{
    return (int)ceil(count / ceil(count / most));
}

/* Larger blocks stage less for their work, and smaller ones keep more cores busy. */
static struct schedule with_best_block(const struct problem *p, struct schedule s)
{
    const double tiles = ceil(typical_extent(p, AXIS_M) / s.item_m);
    const double panels = ceil(typical_extent(p, AXIS_N) / s.item_n);
    const double row_bytes = typical_extent(p, AXIS_K) * STAGED_BYTES_PER_STEP;
    struct schedule best = s;
    best.tile_m = s.item_m;
    best.tile_n = s.item_n;
    double least = cycles(p, &best);
    for (int passes = 1; passes <= MOST_PASSES && p->gen.target->runs_items_serially; passes++) {
        s.tile_m = even_share(tiles, passes) * s.item_m;
        for (int most = 1; most < 2 * panels; most *= 2) {
            s.tile_n = even_share(panels, most) * s.item_n;
            const double estimate = cycles(p, &s);
            if (s.tile_m * row_bytes <= MOST_STAGED_BYTES && estimate <= least) {
                best = s;
                least = estimate;
            }
        }
    }
    return best;
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct target *target = p->gen.target;
    for (int width = target->vector_width; width >= LEAST_QUADS; width /= 2) {
        for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
            const int most_rows = (target->vector_registers - SPARE_REGISTERS) / vectors - 1;
            for (int rows = 1; rows <= smaller(most_rows, MOST_ROWS); rows++) {
                const struct schedule s = {"quads", width, rows, .item_n = vectors * width,
                                           .tile_k = whole_steps(p)};
                offer(p, with_best_block(p, s), out);
            }
        }
    }
}

static struct schedule choose(const struct problem *p)
{
    struct candidates all = {.arena = p->gen.g->arena};
    list_candidates(p, &all);
    struct schedule best = {0};
    for (int i = 0; i < all.list.count; i++) {
        if (i == 0 || cycles(p, &all.list.items[i].schedule) < cycles(p, &best))
            best = all.list.items[i].schedule;
    }
    return best;
}

/* Both variants read the same panels, so they must agree on `item_n`. */
static void choose_variants(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    const bool is_forced =
        p->forced && strcmp(p->forced->kind, p->kind->name) == 0 && fits(p, p->forced);
    const struct schedule many = is_forced ? *p->forced : choose(p);
    struct schedule few = many;
    few.item_m = few.tile_m = 1;
    expr rows = p->contraction->extents[AXIS_M];
    const bool varies = !expr_is_const(rows) && p->contraction->b.packs_at_load;
    expr has_few = varies ? expr_less_equal(g, rows, expr_index(g, FEW_ROWS)) : expr_bool(g, false);
    add_variant(p, many, expr_not(g, has_few), out);
    add_variant(p, few, has_few, out);
}

static void pack_panels(struct problem *p, struct schedule *s)
{
    pack_operand_in_quads(p->gen.g, p->contraction, &p->contraction->b, s->item_n);
}

const struct kernel_template quads_template = {
    .name = "quads",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_candidates,
    .cost = cycles,
    .choose = choose,
    .choose_variants = choose_variants,
    .pack = pack_panels,
    .write = write_quads,
};
