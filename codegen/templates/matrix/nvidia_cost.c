/* Which schedules the matrix template can run, and how long each takes. */
#include "codegen/templates/matrix/nvidia.h"

#include "base/integers.h"
#include "codegen/tile/occupancy.h"

#include <math.h>

enum {
    MOST_SUMS = 128,   /* in one work-item */
    MOST_FETCHES = 16, /* of chunks, by one work-item for each tile */
    MOST_STAGES = 8
};

/* Each as width, item_m, item_n, tile_m, tile_n, tile_k in halves, slices and stages. */
#define MATRIX(...)                                                                                \
    {                                                                                              \
        TEMPLATE_MATRIX, __VA_ARGS__                                                               \
    }
static const struct schedule candidates[] = {
    MATRIX(WARPGROUP, 64, 256, 128, 256, 64, 1, 4),
    MATRIX(WARPGROUP, 64, 192, 128, 192, 64, 1, 5),
    MATRIX(WARPGROUP, 128, 128, 256, 128, 64, 1, 4),
    MATRIX(WARPGROUP, 64, 128, 128, 128, 64, 1, 3),
    MATRIX(WARPGROUP, 64, 128, 128, 128, 64, 1, 6),
    MATRIX(WARPGROUP, 64, 96, 128, 96, 64, 1, 4),
    MATRIX(WARPGROUP, 64, 64, 128, 64, 64, 1, 4),
    MATRIX(WARPGROUP, 64, 64, 128, 64, 64, 1, 3),
    MATRIX(WARPGROUP, 128, 64, 256, 64, 64, 1, 2),
    MATRIX(WARPGROUP, 64, 64, 128, 64, 128, 1, 4),
    MATRIX(WARPGROUP, 64, 128, 64, 128, 64, 1, 3),
    MATRIX(WARPGROUP, 64, 64, 64, 64, 64, 1, 4),
    MATRIX(WARPGROUP, 64, 64, 64, 64, 128, 2, 5),
    MATRIX(WARPGROUP, 64, 32, 64, 32, 128, 2, 6),
    MATRIX(WARPGROUP, 64, 32, 64, 32, 256, 2, 4),
    MATRIX(WARPGROUP, 64, 96, 64, 96, 128, 2, 5),
    MATRIX(WARP, 64, 64, 128, 128, 32, 1, 3),
    MATRIX(WARP, 64, 32, 128, 128, 32, 1, 3),
    MATRIX(WARP, 32, 64, 128, 64, 32, 1, 4),
    MATRIX(WARP, 32, 32, 128, 64, 32, 1, 4),
    MATRIX(WARP, 32, 32, 64, 128, 32, 1, 4),
    MATRIX(WARP, 32, 32, 128, 32, 32, 1, 4),
    MATRIX(WARP, 32, 32, 64, 64, 32, 1, 4),
    MATRIX(WARP, 32, 32, 64, 64, 64, 1, 3),
    MATRIX(WARP, 16, 32, 64, 64, 64, 1, 3),
    MATRIX(WARP, 16, 32, 64, 32, 32, 1, 4),
    MATRIX(WARP, 32, 32, 64, 32, 64, 4, 4),
    MATRIX(WARP, 16, 32, 32, 64, 64, 2, 4),
    MATRIX(WARP, 16, 16, 32, 32, 64, 1, 4),
    MATRIX(WARP, 16, 32, 32, 32, 128, 4, 3),
    MATRIX(WARP, 16, 32, 32, 32, 256, 4, 5),
    MATRIX(WARP, 16, 32, 16, 32, 128, 8, 4),
    MATRIX(WARP, 16, 32, 16, 32, 256, 8, 6),
    MATRIX(WARP, 32, 16, 32, 16, 256, 8, 6),
    MATRIX(WARP, 16, 16, 16, 16, 256, 8, 3),
    MATRIX(WARP, 16, 16, 16, 16, 256, 8, 8),
    MATRIX(WARP, 16, 16, 16, 16, 64, 4, 4),
    MATRIX(WARP, 16, 32, 16, 128, 64, 2, 2),
    /* For tf32, whose elements are twice as large. */
    MATRIX(WARP, 64, 64, 128, 128, 16, 1, 3),
    MATRIX(WARP, 32, 32, 128, 64, 16, 1, 4),
    MATRIX(WARP, 32, 32, 64, 64, 32, 2, 3),
    MATRIX(WARP, 16, 32, 32, 32, 64, 4, 3),
    MATRIX(WARP, 16, 16, 16, 16, 128, 8, 3),
};
#undef MATRIX

bool next_matrix_candidate(const struct target *target, struct schedule *s)
{
    (void)target;
    int next = 0;
    while (s->width != 0 && next < COUNT_OF(candidates) && !schedule_equal(s, &candidates[next++]))
        continue;
    if (next < COUNT_OF(candidates))
        *s = candidates[next];
    return next < COUNT_OF(candidates);
}

static bool has_whole_teams(const struct target *target, const struct schedule *s)
{
    const int sizes[] = {s->item_m, s->item_n, s->tile_m, s->tile_n, s->tile_k, s->slices};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < 1 || sizes[i] > 256)
            return false;
    }
    if (s->width != WARP && s->width != WARPGROUP)
        return false;
    return s->item_m % (s->width / 2) == 0 && s->item_n % 16 == 0 && s->tile_m % s->item_m == 0 &&
           s->tile_n % s->item_n == 0 && s->item_m * s->item_n <= MOST_SUMS * s->width &&
           is_power_of_two(matrix_group_size(s)) && matrix_group_size(s) <= target->group_size;
}

static bool operand_fits(const struct product *p, const struct schedule *s, bool is_a)
{
    const bool is_transposed = (is_a ? p->a : p->b).is_transposed;
    const int tile = is_a ? s->tile_m : s->tile_n;
    const int chunks = (is_transposed ? tile : s->tile_k) * p->element_bytes / CHUNK_BYTES;
    const int least = s->width == WARP ? PANEL_CHUNKS / 2 : PANEL_CHUNKS;
    if (s->width == WARPGROUP && is_transposed && !is_a && s->item_n % 64 != 0)
        return false;
    return is_power_of_two(chunks) && chunks >= least && chunks <= matrix_group_size(s);
}

bool matrix_fits(const struct target *target, const struct product *p, const struct schedule *s)
{
    if (!has_whole_teams(target, s) || s->stages < 2 || s->stages > MOST_STAGES)
        return false;
    /* A warpgroup would cut floats short, not round them, and the errors would add up. */
    if (s->width == WARPGROUP && (target->matrix_unit != &nvidia_sm90 || p->element_bytes != 2))
        return false;
    const int stage_chunks = (s->tile_m + s->tile_n) * s->tile_k * p->element_bytes / CHUNK_BYTES;
    return s->tile_k * p->element_bytes % (2 * CHUNK_BYTES * s->slices) == 0 &&
           operand_fits(p, s, true) && operand_fits(p, s, false) &&
           stage_chunks <= MOST_FETCHES * matrix_group_size(s) &&
           matrix_local_bytes(s, p->element_bytes, s->stages) <= target->matrix_local_bytes;
}

static double gathered_elements(const struct staging *staging, double elements)
{
    return staging->is_computed ? elements / sqrt(staging->width) : 0;
}

/* How long a staged tile occupies a unit: its matrix unit, local memory or share of the cache. */
static double busy_cycles(const struct matrix_costs *fit, const struct product *p,
                          const struct schedule *s)
{
    const bool in_warps = s->width == WARP;
    const double depth_bytes = (double)s->tile_k * p->element_bytes;
    const double products = s->tile_m * s->tile_n * depth_bytes / 2 /
                            (in_warps ? fit->subgroup_products : fit->warpgroup_products);
    const double reads = (double)s->tile_m * s->tile_n *
                         (1.0 / s->item_n + 1.0 / (in_warps ? s->item_m : WARPGROUP / 2));
    const double local = (reads + s->tile_m + s->tile_n) * depth_bytes / fit->local_bytes_per_cycle;
    const double rows = p->m / ceil(p->m / s->tile_m) + p->n / ceil(p->n / s->tile_n);
    const double fetch =
        rows * fmin(depth_bytes, p->k * p->element_bytes) / fit->fetched_bytes_per_cycle;
    const double gathers = gathered_elements(&p->a, s->tile_m * s->tile_k) +
                           gathered_elements(&p->b, s->tile_n * s->tile_k);
    return slower_of(slower_of(products, local), fetch) +
           gathers * fit->cycles_per_gathered_element;
}

static struct footprint footprint(const struct matrix_costs *fit, const struct product *p,
                                  const struct schedule *s, double steps)
{
    const double registers =
        (double)s->item_m * s->item_n / s->width * fit->registers_per_sum +
        (s->width == WARP ? fit->subgroup_spare_registers : fit->warpgroup_spare_registers);
    return (struct footprint){registers * matrix_group_size(s),
                              matrix_local_bytes(s, p->element_bytes, steps)};
}

double matrix_cycles(const struct target *target, const struct product *p, const struct schedule *s)
{
    const struct matrix_costs *fit = target->gpu->matrix;
    const double steps = ceil(p->k / s->tile_k);
    const struct occupancy unit =
        find_occupancy(&fit->units, footprint(fit, p, s, steps),
                       p->batch * ceil(p->m / s->tile_m) * ceil(p->n / s->tile_n));
    const bool waits_for_loads = p->a.is_computed || p->b.is_computed;
    const double wait = fit->memory_latency / (waits_for_loads ? 1 : matrix_tiles_ahead(s));
    const double busy = busy_cycles(fit, p, s);
    const double epilogue =
        s->tile_m * s->tile_n *
        (fit->cycles_per_sum + (s->slices > 1) * s->slices * fit->cycles_per_sliced_sum);
    const double throughput = unit.groups * (steps * busy + epilogue);
    const double alone = steps * slower_of(busy + fit->step_cycles, wait) + epilogue;
    return fit->launch_cycles + slower_of(throughput, unit.waves * alone);
}
