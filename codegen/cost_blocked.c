/* Cycles of a core that starts two multiply-adds and two loads in each. */
#include "codegen/cost.h"

#include <math.h>

enum {
    MOST_ROWS = 8,
    MOST_VECTORS = 4,
    FMA_LATENCY = 4,
    SCALAR_STORE_CYCLES = 2
};

static double cycles(const struct generator *gen, const struct contraction *c,
                     const struct schedule *s)
{
    struct graph *g = gen->g;
    const double vectors = (double)s->item_n / s->width;
    const double tiles = ceil((double)typical_size(g, c->extents[AXIS_M]) / s->item_m) *
                         ceil((double)typical_size(g, c->extents[AXIS_N]) / s->item_n);
    const double arithmetic = fmax(s->item_m * vectors / 2, FMA_LATENCY);
    /* The panel streams from a farther cache than the rows do. */
    const double loads = s->item_m / 2.0 + vectors;
    const double step = fmax(arithmetic, loads) + loads / 4;
    const double stores =
        stores_whole_vectors(g, c, s->width) ? vectors : s->item_n * SCALAR_STORE_CYCLES / 4.0;
    return tiles * ((double)typical_size(g, c->extents[AXIS_K]) * step + s->item_m * (stores + 4));
}

struct schedule choose_blocked_schedule(const struct generator *gen, const struct contraction *c)
{
    struct schedule best = {0};
    double best_cycles = INFINITY;
    for (int width = gen->target->vector_width; width >= 4; width /= 2) {
        for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
            for (int rows = 1;
                 rows <= MOST_ROWS && (rows + 1) * vectors < gen->target->vector_registers;
                 rows++) {
                const struct schedule s = {TEMPLATE_BLOCKED, width, rows,
                                           .item_n = vectors * width};
                const double estimate = cycles(gen, c, &s);
                if (estimate < best_cycles) {
                    best = s;
                    best_cycles = estimate;
                }
            }
        }
    }
    return best;
}
