#include "codegen/cost_tiled.h"

#include "codegen/kernels/kernels.h"

#include <math.h>

/* Doubles one size like the wheel of an odometer; false when it wraps round. */
static bool turn(int *size, int least, int most)
{
    *size = *size < most ? *size * 2 : least;
    return *size != least;
}

static bool is_sensible(const struct target *target, const struct schedule *s)
{
    const int staged = (s->tile_m + s->tile_n) * s->tile_k;
    return s->item_m >= s->item_n && s->tile_k <= 32 * s->slices && tiled_fits(target, s) &&
           tiled_group_size(s) >= 64 && staged <= 32 * tiled_group_size(s);
}

bool next_tiled_candidate(const struct target *target, struct schedule *s)
{
    if (s->width == 0)
        *s = (struct schedule){TEMPLATE_TILED, 4, 4, 4, 4, 4, 8, 1};
    while (turn(&s->slices, 1, 32) || turn(&s->tile_k, 8, 128) || turn(&s->tile_n, 4, 128) ||
           turn(&s->tile_m, 4, 256) || turn(&s->item_n, 4, 8) || turn(&s->item_m, 4, 8)) {
        if (is_sensible(target, s))
            return true;
    }
    return false;
}

double tiled_cycles(const struct product *p, const struct schedule *s)
{
    const double items = tiled_group_size(s);
    const double warps = items / 32;
    const double depth = (double)s->tile_k / s->slices;
    const double steps = ceil(p->k / s->tile_k);
    const double groups = p->batch * ceil(p->m / s->tile_m) * ceil(p->n / s->tile_n);
    const double per_unit = ceil(groups / 132);
    const double fetches =
        s->tile_k * ((double)s->tile_m / p->a_width + (double)s->tile_n / p->b_width) / items;
    const double staged = (double)s->tile_k * (s->tile_m + s->tile_n);
    const double registers =
        s->item_m * s->item_n + 2 * (s->item_m + s->item_n) + staged / items + 16;
    const double resident =
        fmax(1, fmin(floor(65536 / (registers * items)), floor(220000.0 / tiled_local_bytes(s))));
    const double reads = depth * (s->item_m + s->item_n) / 4;
    const double instructions = depth * s->item_m * s->item_n + reads + 14 * fetches + 20;
    const double work =
        fmax(fmax(warps * instructions / 4, warps * reads * 2.5 + staged / 16), staged * 4 / 32);
    const double alone = fmax(work, 1.5 * instructions);
    const double waves = ceil(per_unit / resident);
    const double finish = 1500 + (s->slices > 1 ? 200 + 10 * s->slices : 0);
    return fmax(per_unit * steps * work, waves * steps * fmax(alone + 100, 700)) + waves * finish +
           per_unit * items * s->item_m * s->item_n / 8;
}
