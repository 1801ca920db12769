/* The time that a tiled contraction takes on a GPU. The static functions here count k in words,
 * and call those floats. */
#include "codegen/templates/tiled/tiled.h"

#include "codegen/tile/occupancy.h"

#include <math.h>

/* Doubles one size like the wheel of an odometer; false when it wraps round. */
static bool turn(int *size, int least, int most)
{
    *size = *size < most ? *size * 2 : least;
    return *size != least;
}

static double staged_floats(const struct schedule *s)
{
    return (double)s->tile_k * (s->tile_m + s->tile_n);
}

static double item_registers(const struct gpu *gpu, const struct schedule *s)
{
    const double fetched = staged_floats(s) / tiled_group_size(s);
    return s->item_m * s->item_n + 2 * (s->item_m + s->item_n) + fetched +
           gpu->tiled->spare_registers;
}

static bool is_sensible(const struct target *target, const struct schedule *s)
{
    return s->item_m >= s->item_n && s->tile_k <= 32 * s->slices &&
           tiled_group_size(s) >= target->efficient_group_size &&
           staged_floats(s) <= target->gpu->staged_floats * tiled_group_size(s) &&
           item_registers(target->gpu, s) <= target->gpu->item_registers;
}

static void offer_sensible(const struct problem *p, struct candidates *out)
{
    struct schedule s = {"tiled", 4, 4, 4, 4, 4, 8, 1, 0};
    while (turn(&s.slices, 1, 32) || turn(&s.tile_k, 8, 128) || turn(&s.tile_n, 4, 128) ||
           turn(&s.tile_m, 4, 256) || turn(&s.item_n, 4, 8) || turn(&s.item_m, 4, 8)) {
        struct schedule in_elements = s;
        in_elements.tile_k *= elements_in_word(p);
        if (is_sensible(p->gen.target, &s))
            offer(p, in_elements, out);
    }
}

/* They are the same for all products with elements of one size. */
void list_tiled_candidates(const struct problem *p, struct candidates *out)
{
    struct graph *g = p->gen.g;
    const intptr_t key[] = {(intptr_t)p->kind, (intptr_t)p->gen.target, elements_in_word(p)};
    bool is_new = false;
    struct candidates *all = memo_lookup(g->arena, &g->memo, key, sizeof key, sizeof *all, &is_new);
    all->arena = g->arena;
    if (is_new)
        offer_sensible(p, all);
    for (int i = 0; i < all->list.count; i++)
        list_push(out->arena, &out->list, all->list.items[i]);
    out->sizes = describe_staging(p);
}

static double local_reads(const struct schedule *s)
{
    return (double)s->tile_k / s->slices * (s->item_m + s->item_n) / 4;
}

/* What one work-item executes for each staged tile. */
static double instructions(const struct gpu *gpu, const struct product *p, const struct schedule *s)
{
    const double fetches =
        s->tile_k * ((double)s->tile_m / p->a.width + (double)s->tile_n / p->b.width);
    const double multiplies = (double)s->tile_k / s->slices * s->item_m * s->item_n;
    return multiplies + local_reads(s) +
           gpu->tiled->instructions_per_fetch * fetches / tiled_group_size(s);
}

/* How long a staged tile occupies a unit's issue slots, local memory or share of the cache. */
static double busy_cycles(const struct gpu *gpu, const struct product *p, const struct schedule *s)
{
    const double items = tiled_group_size(s);
    const double dots =
        p->element_bytes < WORD_BYTES ? (double)s->tile_m * s->tile_n * s->tile_k : 0;
    const double issue = fmax(items * instructions(gpu, p, s) / gpu->lanes, dots / gpu->dot_lanes);
    const double local = items * local_reads(s) * gpu->cycles_per_local_read +
                         staged_floats(s) * gpu->tiled->cycles_per_local_write;
    /* A narrow tile uses only part of each cache line. */
    const double unused = fmax(0, (double)gpu->line_bytes / sizeof(float) - s->tile_n);
    const double fetched = staged_floats(s) + gpu->tiled->cost_of_unused_float * s->tile_k * unused;
    return slower_of(slower_of(issue, local), fetched * gpu->cycles_per_fetched_float);
}

static double cycles(const struct gpu *gpu, const struct product *p, const struct schedule *s)
{
    const struct tiled_costs *fit = gpu->tiled;
    const double steps = ceil(p->k * p->element_bytes / WORD_BYTES / s->tile_k);
    const struct footprint group = {item_registers(gpu, s) * tiled_group_size(s),
                                    gemm_local_bytes(s, TYPE_F32, 2)};
    const struct occupancy unit = find_occupancy(
        &gpu->units, group, p->batch * ceil(p->m / s->tile_m) * ceil(p->n / s->tile_n));
    const double resident = fmax(1, unit.room);
    const double sums = (double)tiled_group_size(s) * s->item_m * s->item_n;
    const double epilogue =
        sums * (s->slices > 1 ? fit->cycles_per_sliced_sum : fit->cycles_per_sum);
    const double work = steps * busy_cycles(gpu, p, s);
    /* While a group waits at a barrier or for its first tile, only other groups can fill in. */
    const double stalls =
        (fit->stalled_work * work + fit->stalled_epilogue * epilogue + fit->start_cycles) /
        resident;
    const double throughput = unit.groups * (work + epilogue + stalls);

    /* This model is fitted with fractions of groups, which keeps it smooth. */
    const double waves = unit.groups > resident ? unit.groups / resident + fit->last_wave : 1;
    const double latency =
        waves * steps *
        (fit->memory_latency + fit->cycles_per_instruction * instructions(gpu, p, s));
    return fit->launch_cycles + slower_of(throughput, latency);
}

double tiled_cycles(const struct problem *problem, const struct schedule *s)
{
    const struct schedule words = tiled_in_words(problem, s);
    return cycles(problem->gen.target->gpu, problem->view, &words);
}
