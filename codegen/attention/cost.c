/* Chooses how to divide an attention. */
#include "codegen/attention/attention.h"

#include <math.h>

/* A large GPU. Times are in cycles. */
enum {
    UNITS = 132,
    WARP = 32,
    ISSUES = 4, /* warps' instructions in a cycle of one unit */
    UNIT_REGISTERS = 65536,
    SPARE_REGISTERS = 40,
    MOST_REGISTERS = 200,
    LOCAL_READ = 2, /* of a warp's quads, where pairs of neighbours share them */
    STAGED_QUAD = 12,
    FETCH_LATENCY = 500,
    STAGE_LATENCY = 120,
    START_LATENCY = 1200
};

enum {
    QUAD = 4,
    MOST_ITEM_KEYS = 8,
    MOST_DEPTH_STEPS = 32,
    WISHED_LINES = 64, /* of queries, and of keys, in a work-item with no local memory */
    FEW_LINES = 16
};

struct attention_sizes typical_attention_sizes(struct graph *g, const struct attention *a)
{
    double sizes[ATTENTION_AXES];
    for (int i = 0; i < ATTENTION_AXES; i++)
        sizes[i] = fmax(1, (double)typical_size(g, a->extents[i]));
    return (struct attention_sizes){sizes[ATTENTION_BATCH], sizes[ATTENTION_ROW],
                                    sizes[ATTENTION_KEY], (int)sizes[ATTENTION_DEPTH],
                                    (int)sizes[ATTENTION_FEATURE]};
}

static double tiled_cycles(const struct attention_sizes *sizes, const struct schedule *s,
                           const struct attention_tiles *t)
{
    const double items = t->across * t->down;
    const double registers = SPARE_REGISTERS + s->item_m * s->item_n +
                             QUAD * (s->item_m * (t->item_quads + 1) + t->fetches);
    if (items < 2 * WARP || registers > MOST_REGISTERS)
        return INFINITY;
    /* For one work-item and one tile of keys. */
    const double depth = t->depth_steps * s->tile_k;
    const double keys = (double)s->tile_n / s->slices;
    const double row_quads = (double)s->item_m / QUAD;
    const double reads = (s->item_m + s->item_n) * depth / QUAD +
                         (row_quads + t->item_quads) * keys + row_quads * t->across;
    const double staged =
        ((s->tile_m + s->tile_n) * depth / QUAD + s->tile_n * t->value_quads) / items;
    const double instructions =
        s->item_m * (s->item_n * (depth + 12) + t->item_quads * QUAD * keys + t->across) + reads +
        6 * staged;
    const double stages = t->depth_steps + (double)s->tile_n / t->value_keys;
    const double latency = fmax(instructions, stages * FETCH_LATENCY) + stages * STAGE_LATENCY;
    const double busy =
        items / WARP * hypot(instructions / ISSUES, LOCAL_READ * reads + STAGED_QUAD * staged);

    const double tiles = ceil(sizes->keys / s->tile_n);
    const double groups = ceil(sizes->batch * ceil(sizes->rows / s->tile_m) / UNITS);
    const double waves = ceil(groups / floor(UNIT_REGISTERS / (registers * items)));
    return hypot(groups * tiles * busy, waves * (tiles * latency + START_LATENCY));
}

struct search {
    const struct target *target;
    const struct attention_sizes *sizes;
    struct schedule best;
    double cycles;
};

static void try_stagings(struct search *search, struct schedule s)
{
    const int quads = (search->sizes->depth + QUAD - 1) / QUAD;
    int tried = 0;
    for (int steps = 1; steps <= MOST_DEPTH_STEPS; steps++) {
        s.tile_k = (quads + steps - 1) / steps * QUAD;
        for (s.slices = 1; s.slices <= s.tile_n / s.item_n && s.tile_k != tried; s.slices *= 2) {
            struct attention_tiles tiles;
            if (!lay_out_attention(search->target, search->sizes, &s, &tiles))
                continue;
            const double cycles = tiled_cycles(search->sizes, &s, &tiles);
            if (cycles < search->cycles) {
                search->best = s;
                search->cycles = cycles;
            }
        }
        tried = s.tile_k;
    }
}

static struct schedule choose_tiled(const struct target *target,
                                    const struct attention_sizes *sizes)
{
    struct search search = {.target = target, .sizes = sizes, .cycles = INFINITY};
    struct schedule s = {.kind = TEMPLATE_ATTENTION, .width = QUAD};
    for (s.item_m = QUAD; s.item_m <= 2 * QUAD; s.item_m *= 2) {
        for (s.item_n = 1; s.item_n <= MOST_ITEM_KEYS; s.item_n++) {
            for (int down = 1; down <= WARP; down *= 2) {
                for (int across = QUAD; across * down <= target->group_size; across *= 2) {
                    s.tile_m = down * s.item_m;
                    s.tile_n = across * s.item_n;
                    try_stagings(&search, s);
                }
            }
        }
    }
    return search.best;
}

/* Two vectors of rows by as many scalars as the registers hold. Only a CPU has the private memory
 * for more than one such block. */
static struct schedule choose_blocked(const struct target *target,
                                      const struct attention_sizes *sizes)
{
    struct schedule s = {.kind = TEMPLATE_ATTENTION, .width = target->vector_width};
    while (s.width > QUAD && 2 * sizes->rows <= s.width)
        s.width /= 2;
    const int vectors = sizes->rows > s.width ? 2 : 1;
    s.item_m = vectors * s.width;
    s.item_n = (int)fmin(MOST_ITEM_KEYS, (target->vector_registers - 3) / vectors);
    const bool is_cpu = target->suits == CPU_DEVICE;
    for (int lines = is_cpu ? WISHED_LINES : FEW_LINES; lines >= s.item_n; lines /= 2) {
        const bool has_blocks = is_cpu && sizes->rows > s.item_m && lines > s.item_m;
        s.tile_m = has_blocks ? lines : s.item_m;
        s.tile_n = (lines + s.item_n - 1) / s.item_n * s.item_n;
        if (blocked_attention_fits(target, sizes, &s))
            return s;
    }
    return (struct schedule){0};
}

struct schedule choose_attention_schedule(const struct target *target,
                                          const struct attention_sizes *sizes)
{
    return (target->group_size > 1 ? choose_tiled : choose_blocked)(target, sizes);
}
