/* Which schedules the tiled attention template can follow, and which is fastest. */
#include "codegen/templates/attention/tiled.h"

#include "base/integers.h"
#include "codegen/tile/occupancy.h"
#include "codegen/units/unit.h"

#include <math.h>

enum {
    MOST_SUMS = 16, /* quads of results, in a work-item */
    MOST_ITEM_KEYS = 8,
    MOST_ITEMS_DOWN = 32,
    MOST_DEPTH_ITEMS = 8192 /* steps along the depth, times the work-items of the largest group */
};

/* An attention over parts of the keys (parts.c) has few rows, and no second product of its own. */
bool attention_dots_halves(const struct problem *p)
{
    const struct matrix_unit *unit = p->gen.target->matrix_unit;
    return p->attention->mixture->accumulators.count > 0 &&
           suits_half_dots(unit, p->attention->products) &&
           suits_half_dots(unit, p->attention->mixture);
}

static bool divides_work_evenly(const struct schedule *s, int in_word)
{
    return (s->item_m == QUAD || s->item_m == 2 * QUAD) && s->item_n > 0 &&
           s->item_n <= MOST_ITEM_KEYS && s->tile_m % s->item_m == 0 &&
           s->tile_n % s->item_n == 0 && is_power_of_two(s->tile_m / s->item_m) &&
           is_power_of_two(s->tile_n / s->item_n) && is_power_of_two(s->slices) &&
           s->slices <= s->tile_n / s->item_n && s->tile_k > 0 &&
           s->tile_k % (QUAD * in_word) == 0 && s->item_n % in_word == 0;
}

/* The least pitch at which neighbouring lines, each read `side_by_side` quads at a time, fall in
 * different banks. */
static int pitch_for(const struct gpu *gpu, int quads, int side_by_side)
{
    if (side_by_side >= gpu->local_banks / QUAD)
        return quads;
    return (divide_up(quads, side_by_side) | 1) * side_by_side;
}

/* As many as there is room for, but no more fetches than queries and keys take. 0 if none fit. */
static int count_value_rows(const struct gpu *gpu, const struct schedule *s,
                            const struct attention_tiles *t, int room)
{
    const int least = gpu->staged_quads < QUAD ? gpu->staged_quads : QUAD;
    const int fetched = larger(t->fetches, least) * t->across * t->down;
    const int words = s->tile_n / t->in_word;
    for (int parts = 1; parts * s->slices <= words; parts++) {
        const int rows = words / parts;
        if (words % (parts * s->slices) == 0 && rows * t->value_pitch <= room &&
            rows * t->value_quads <= fetched)
            return rows;
    }
    return 0;
}

/* `t->in_word` is set already. */
static bool lay_out(const struct target *target, const struct attention_sizes *sizes,
                    const struct schedule *s, struct attention_tiles *t)
{
    const int in_quad = QUAD * t->in_word;
    if (s->width != QUAD || !divides_work_evenly(s, t->in_word) ||
        s->tile_k >= sizes->depth + in_quad)
        return false;
    t->across = s->tile_n / s->item_n;
    t->down = s->tile_m / s->item_m;
    t->depth_steps = divide_up(sizes->depth, s->tile_k);
    t->value_quads = divide_up(sizes->features, QUAD);
    t->item_quads = divide_up(t->value_quads, t->across / s->slices);
    if (t->across > target->group_size / t->down || s->item_m * t->item_quads > MOST_SUMS)
        return false;
    t->depth_pitch = pitch_for(target->gpu, s->tile_k / in_quad, 1);
    t->row_pitch = pitch_for(target->gpu, s->tile_m / QUAD, t->down > 1 ? 2 : 1);
    t->value_pitch = s->slices > 1 ? pitch_for(target->gpu, t->value_quads, t->across / s->slices)
                                   : t->value_quads;
    const int items = t->across * t->down;
    const int room = target->local_bytes / (QUAD * (int)sizeof(float)) - t->across * t->row_pitch;
    const int weights = s->tile_n / t->in_word * t->row_pitch;
    t->fetches = divide_up(s->tile_m * s->tile_k / in_quad, items) +
                 divide_up(s->tile_n * s->tile_k / in_quad, items);
    t->value_rows = count_value_rows(target->gpu, s, t, room - weights);
    t->fetches = larger(t->fetches, divide_up(t->value_rows * t->value_quads, items));
    const int partial_sums = (items - items / s->slices) * s->item_m * t->item_quads;
    t->local_quads = larger(larger((s->tile_m + s->tile_n) * t->depth_pitch, partial_sums),
                            weights + t->value_rows * t->value_pitch);
    return t->value_rows > 0 && t->local_quads <= room &&
           (t->fetches <= target->gpu->staged_quads || target->gpu->spilling_attention > 0);
}

bool lay_out_attention(const struct problem *p, const struct schedule *s, struct attention_tiles *t)
{
    t->in_word = attention_dots_halves(p) ? 2 : 1;
    return lay_out(p->gen.target, p->view, s, t);
}

/* The counts are for one work-item and one tile of keys. Depths and keys count words. */
static double tiled_cycles(const struct target *target, const struct attention_sizes *sizes,
                           const struct schedule *s, const struct attention_tiles *t)
{
    const struct gpu *gpu = target->gpu;
    const struct attention_costs *fit = gpu->attention;
    const double items = t->across * t->down;
    /* Compilers load well ahead, which doubles what the sums take. */
    const double registers = fit->spare_registers +
                             2 * s->item_m * (s->item_n + QUAD * t->item_quads) + QUAD * t->fetches;
    const double excess =
        fmax(registers / gpu->attention_registers, (double)t->fetches / gpu->staged_quads);
    const double slowdown = excess > 1 ? gpu->spilling_attention * excess * excess : 1;
    if (items < target->efficient_group_size || slowdown == 0)
        return INFINITY;
    const double depth = (double)t->depth_steps * s->tile_k / t->in_word;
    const double all_keys = (double)s->tile_n / t->in_word;
    const double keys = all_keys / s->slices;
    const double row_quads = (double)s->item_m / QUAD;
    const double reads = (s->item_m + s->item_n) * depth / QUAD +
                         (row_quads + t->item_quads) * keys + row_quads * t->across;
    const double factors = (s->tile_m + s->tile_n) * depth / QUAD / items;
    const double staged = factors + all_keys * t->value_quads / items;
    const double stages = t->depth_steps + all_keys / t->value_rows;
    const double instructions = s->item_m * (s->item_n * (depth + fit->instructions_per_score) +
                                             t->item_quads * QUAD * keys + t->across) +
                                reads + fit->instructions_per_fetch * staged +
                                stages * fit->instructions_per_stage;
    const double latency =
        hypot(fit->cycles_per_instruction * instructions, stages * fit->memory_latency) +
        stages * fit->stage_cycles;
    /* A subgroup's read takes whole cycles. Runs far shorter than a cache line cost double. */
    const double width = gpu->subgroup_size;
    const bool has_short_runs = 2 * s->tile_k / t->in_word * WORD_BYTES < gpu->line_bytes;
    const double staging_cycles =
        width * fmax(fit->cycles_per_staged_quad, QUAD * gpu->cycles_per_fetched_float);
    const double traffic = floor(width * gpu->cycles_per_local_read) * reads +
                           staging_cycles * (staged + (has_short_runs ? factors : 0));
    const double busy = items / width * hypot(instructions / floor(gpu->lanes / width), traffic);
    const double finish = (s->slices - 1) * s->item_m * t->item_quads * fit->cycles_per_sliced_sum +
                          s->item_m * t->across;

    const double tiles = ceil(sizes->keys / s->tile_n);
    const struct footprint group = {registers * items,
                                    (double)t->local_quads * QUAD * sizeof(float)};
    const struct occupancy unit =
        find_occupancy(&gpu->units, group, sizes->batch * ceil(sizes->rows / s->tile_m));
    return slowdown * hypot(unit.groups * tiles * busy,
                            ceil(unit.waves) * (tiles * latency + fit->start_cycles + finish));
}

struct search {
    const struct kernel_template *kind; /* sets this key apart from others in the memo */
    const struct target *target;
    struct attention_sizes sizes;
    int64_t in_word;
};

struct best {
    struct schedule schedule;
    double cycles;
};

static void try_stagings(const struct search *search, struct schedule s, struct best *best)
{
    struct attention_tiles tiles = {.in_word = (int)search->in_word};
    const int in_quad = QUAD * tiles.in_word;
    const int quads = (search->sizes.depth + in_quad - 1) / in_quad;
    int tried = 0;
    for (int steps = 1; steps <= MOST_DEPTH_ITEMS / search->target->group_size; steps++) {
        s.tile_k = (quads + steps - 1) / steps * in_quad;
        for (s.slices = 1; s.slices <= s.tile_n / s.item_n && s.tile_k != tried; s.slices *= 2) {
            if (!lay_out(search->target, &search->sizes, &s, &tiles))
                continue;
            const double cycles = tiled_cycles(search->target, &search->sizes, &s, &tiles);
            if (cycles < best->cycles)
                *best = (struct best){s, cycles};
        }
        tried = s.tile_k;
    }
}

/* The search is long, and a model's layers ask the same question, so its answer is kept. */
struct schedule choose_tiled_attention(const struct problem *p)
{
    const struct search search = {p->kind, p->gen.target, *(const struct attention_sizes *)p->view,
                                  attention_dots_halves(p) ? 2 : 1};
    bool is_new = false;
    struct best *best = memo_lookup(p->gen.g->arena, &p->gen.g->memo, &search, sizeof search,
                                    sizeof *best, &is_new);
    if (!is_new)
        return best->schedule;
    *best = (struct best){.cycles = INFINITY};
    struct schedule s = {.kind = "attention", .width = QUAD};
    for (s.item_m = QUAD; s.item_m <= 2 * QUAD; s.item_m *= 2) {
        for (s.item_n = 1; s.item_n <= MOST_ITEM_KEYS; s.item_n++) {
            for (int down = 1; down <= MOST_ITEMS_DOWN; down *= 2) {
                for (int across = QUAD; across * down <= search.target->group_size; across *= 2) {
                    s.tile_m = down * s.item_m;
                    s.tile_n = across * s.item_n;
                    try_stagings(&search, s, best);
                }
            }
        }
    }
    return best->schedule;
}
