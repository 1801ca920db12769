/* The time that a tiled contraction takes on a GPU. */
#include "codegen/templates/tiled/tiling.h"

#include "codegen/templates/tiled/tiled.h"

#include <math.h>

/* These, and the shares in tiled_cycles(), are a least-squares fit to what the tuner measures on an
 * H200. What differs between families is in `struct gpu`. */
static const struct {
    double instructions_per_fetch;
    double cycles_per_local_write;
    double cycles_per_sum;
    double cycles_per_sliced_sum;
    double memory_latency;
    double start_cycles;
    double launch_cycles;
} fit = {
    .instructions_per_fetch = 27,
    .cycles_per_local_write = 0.029,
    .cycles_per_sum = 0.025,
    .cycles_per_sliced_sum = 0.038,
    .memory_latency = 700,
    .start_cycles = 1030,
    .launch_cycles = 10000,
};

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

static double item_registers(const struct schedule *s)
{
    const double fetched = staged_floats(s) / tiled_group_size(s);
    return s->item_m * s->item_n + 2 * (s->item_m + s->item_n) + fetched + 19;
}

static bool is_sensible(const struct target *target, const struct schedule *s)
{
    return s->item_m >= s->item_n && s->tile_k <= 32 * s->slices && tiled_fits(target, s) &&
           tiled_group_size(s) >= 64 &&
           staged_floats(s) <= target->gpu->staged_floats * tiled_group_size(s) &&
           item_registers(s) <= target->gpu->item_registers;
}

static bool next_tiled_candidate(const struct target *target, struct schedule *s)
{
    if (s->width == 0)
        *s = (struct schedule){TEMPLATE_TILED, 4, 4, 4, 4, 4, 8, 1, 0};
    while (turn(&s->slices, 1, 32) || turn(&s->tile_k, 8, 128) || turn(&s->tile_n, 4, 128) ||
           turn(&s->tile_m, 4, 256) || turn(&s->item_n, 4, 8) || turn(&s->item_m, 4, 8)) {
        if (is_sensible(target, s))
            return true;
    }
    return false;
}

double slower_of(double a, double b)
{
    return cbrt(a * a * a + b * b * b);
}

static double local_reads(const struct schedule *s)
{
    return (double)s->tile_k / s->slices * (s->item_m + s->item_n) / 4;
}

/* What one work-item executes for each staged tile. */
static double instructions(const struct product *p, const struct schedule *s)
{
    const double fetches =
        s->tile_k * ((double)s->tile_m / p->a.width + (double)s->tile_n / p->b.width);
    const double multiplies = (double)s->tile_k / s->slices * s->item_m * s->item_n;
    return multiplies + local_reads(s) + fit.instructions_per_fetch * fetches / tiled_group_size(s);
}

/* How long a staged tile occupies a unit: its issue slots, its local memory or its share of cache.
 */
static double busy_cycles(const struct gpu *gpu, const struct product *p, const struct schedule *s)
{
    const double items = tiled_group_size(s);
    const double issue = items * instructions(p, s) / gpu->lanes;
    const double local = items * local_reads(s) * gpu->cycles_per_local_read +
                         staged_floats(s) * fit.cycles_per_local_write;
    /* A narrow tile uses only part of each cache line. */
    const double fetched = staged_floats(s) + 0.8 * s->tile_k * fmax(0, 32 - s->tile_n);
    return slower_of(slower_of(issue, local), fetched * gpu->cycles_per_fetched_float);
}

static double resident_groups(const struct gpu *gpu, const struct schedule *s)
{
    const double registers = item_registers(s) * tiled_group_size(s);
    return fmax(1, fmin(gpu->registers / registers, gpu->local_bytes / tiled_local_bytes(s)));
}

static double tiled_cycles(const struct target *target, const struct product *p,
                           const struct schedule *s)
{
    const struct gpu *gpu = target->gpu;
    const double steps = ceil(p->k / s->tile_k);
    const double groups =
        ceil(p->batch * ceil(p->m / s->tile_m) * ceil(p->n / s->tile_n) / gpu->units);
    const double resident = resident_groups(gpu, s);
    const double sums = (double)tiled_group_size(s) * s->item_m * s->item_n;
    const double epilogue = sums * (s->slices > 1 ? fit.cycles_per_sliced_sum : fit.cycles_per_sum);
    const double work = steps * busy_cycles(gpu, p, s);
    /* While a group waits at a barrier or for its first tile, only other groups can fill in. */
    const double stalls = (0.3 * work + 0.64 * epilogue + fit.start_cycles) / resident;
    const double throughput = groups * (work + epilogue + stalls);

    const double waves = groups > resident ? groups / resident + 0.65 : 1;
    const double latency = waves * steps * (fit.memory_latency + 0.62 * instructions(p, s));
    return fit.launch_cycles + slower_of(throughput, latency);
}

static void pack_for_tiles(struct graph *g, const struct contraction *c, struct operand *operand)
{
    const bool is_ready = expr_as_load(operand->element) && operand->runs_along_own &&
                          staging_width(g, c, operand) > 1;
    if (operand->packs_at_load && !is_ready && expr_is_const(operand->readable) &&
        operand->readable->min > 0)
        pack_operand(g, c, operand, (operand->readable->min + 3) / 4 * 4);
}

static struct product prepare(struct graph *g, struct contraction *c)
{
    pack_for_tiles(g, c, &c->a);
    pack_for_tiles(g, c, &c->b);
    return (struct product){.a = {.width = staging_width(g, c, &c->a)},
                            .b = {.width = staging_width(g, c, &c->b)},
                            .element_bytes = sizeof(float)};
}

static bool fits(const struct target *target, const struct product *p, const struct schedule *s)
{
    (void)p;
    return tiled_fits(target, s);
}

const struct tiling plain_tiling = {TEMPLATE_TILED, prepare,      next_tiled_candidate,
                                    fits,           tiled_cycles, write_tiled};
