/* How long each schedule of the matrix template takes. */
#include "codegen/templates/matrix/matrix.h"

#include "codegen/tile/occupancy.h"

#include <math.h>

static double gathered_elements(const struct staging *staging, double elements)
{
    return staging->is_computed ? elements / sqrt(staging->width) : 0;
}

/* Its size in global memory, over that in the tile. */
static double stored_share(const struct product *p, const struct staging *staging)
{
    return staging->bits ? staging->bits / 8.0 / p->element_bytes : 1;
}

/* How long a staged tile occupies a unit: its matrix unit, local memory or share of the cache. */
static double busy_cycles(const struct matrix_costs *fit, const struct mma *mma,
                          const struct product *p, const struct schedule *s)
{
    const bool in_registers = !mma->main_loop;
    const double depth_bytes = (double)s->tile_k * p->element_bytes;
    const double products = s->tile_m * s->tile_n * depth_bytes / 2 /
                            (in_registers ? fit->subgroup_products : fit->warpgroup_products);
    const double reads = (double)s->tile_m * s->tile_n *
                         (1.0 / s->item_n + 1.0 / (in_registers ? s->item_m : mma->m));
    const double local = (reads + s->tile_m + s->tile_n) * depth_bytes / fit->local_bytes_per_cycle;
    const double rows = stored_share(p, &p->a) * p->m / ceil(p->m / s->tile_m) +
                        stored_share(p, &p->b) * p->n / ceil(p->n / s->tile_n);
    const double fetch =
        rows * fmin(depth_bytes, p->k * p->element_bytes) / fit->fetched_bytes_per_cycle;
    const double gathers = gathered_elements(&p->a, s->tile_m * s->tile_k) +
                           gathered_elements(&p->b, s->tile_n * s->tile_k);
    const double unpacked = (double)s->tile_k * (p->a.bits ? s->tile_m : p->b.bits ? s->tile_n : 0);
    return slower_of(slower_of(products, local), fetch) +
           gathers * fit->cycles_per_gathered_element + unpacked * fit->cycles_per_unpacked_element;
}

static struct footprint footprint(const struct matrix_costs *fit, const struct mma *mma,
                                  const struct schedule *s, double steps)
{
    const double spare =
        mma->main_loop ? fit->warpgroup_spare_registers : fit->subgroup_spare_registers;
    const double registers =
        fmax(count_sums(s) * fit->registers_per_sum + spare, held_registers(mma, s, steps));
    return (struct footprint){registers * matrix_group_size(s), matrix_local_bytes(mma, s, steps)};
}

double matrix_cycles(const struct problem *problem, const struct schedule *s)
{
    const struct product *p = problem->view;
    const struct matrix_costs *fit = problem->gen.target->gpu->matrix;
    const struct mma *mma = matrix_instruction(problem, s);
    const double steps = ceil(p->k / s->tile_k);
    const struct occupancy unit =
        find_occupancy(&fit->units, footprint(fit, mma, s, steps),
                       p->batch * ceil(p->m / s->tile_m) * ceil(p->n / s->tile_n));
    const bool waits_for_loads = p->a.is_computed || p->b.is_computed || p->a.bits || p->b.bits;
    const double wait = fit->memory_latency / (waits_for_loads ? 1 : matrix_steps_ahead(mma, s));
    const double busy = busy_cycles(fit, mma, p, s);
    const double epilogue =
        s->tile_m * s->tile_n *
        (fit->cycles_per_sum + (s->slices > 1) * s->slices * fit->cycles_per_sliced_sum);
    const double throughput = unit.groups * (steps * busy + epilogue);
    const double alone = steps * slower_of(busy + fit->step_cycles, wait) + epilogue;
    return fit->launch_cycles + slower_of(throughput, unit.waves * alone);
}
