/* The cycles that one core takes for a blocked GEMM, and the register tile that takes fewest. */
#include "codegen/templates/blocked/blocked.h"

#include "codegen/lower/packing.h"
#include "codegen/templates/batches.h"

#include <math.h>

enum {
    LEAST_WIDTH = 4,
    MOST_ROWS = 8,
    MOST_VECTORS = 4,
    UNPACKING_PASSES = 16
};

/* What the cost needs to know of a contraction, at its typical sizes. */
struct workload {
    double batches;
    double rows;
    double columns;
    double depth;
    int store_width;
    bool is_quantised;
};

static struct workload find_workload(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct contraction *c = p->contraction;
    return (struct workload){(double)typical_size(g, c->extents[AXIS_BATCH]),
                             (double)typical_size(g, c->extents[AXIS_M]),
                             (double)typical_size(g, c->extents[AXIS_N]),
                             (double)typical_size(g, c->extents[AXIS_K]),
                             has_ragged_vectors(g, p->gen.target, c, p->gen.target->vector_width)
                                 ? p->gen.target->vector_width
                                 : epilogue_width(g, c, p->gen.target->vector_width),
                             has_quantised_weights(g, c)};
}

bool next_blocked_candidate(const struct target *target, struct schedule *s)
{
    if (s->width == 0)
        *s = (struct schedule){"blocked", target->vector_width, .item_n = target->vector_width};
    s->tile_m = 0;
    s->item_m++;
    if (s->item_m > MOST_ROWS ||
        (s->item_m + 1) * s->item_n / s->width >= target->vector_registers) {
        s->item_m = 1;
        s->item_n += s->width;
    }
    if (s->item_n > MOST_VECTORS * s->width) {
        s->width /= 2;
        s->item_n = s->width;
    }
    return s->width >= LEAST_WIDTH;
}

double step_cycles(const struct core *core, const struct schedule *s)
{
    const double vectors = ceil((double)s->item_n / s->width);
    const double arithmetic =
        fmax(s->item_m * vectors / core->products_per_cycle, core->product_latency);
    /* The panel streams from a farther cache than the rows do. */
    const double loads = s->item_m / core->loads_per_cycle + vectors;
    return fmax(arithmetic, loads) + loads / 4;
}

static double count_panels(const struct workload *w, const struct schedule *s)
{
    return w->batches / groups_in_vector(s) * ceil(w->columns / s->item_n);
}

static double tile_cycles(const struct core *core, const struct workload *w,
                          const struct schedule *s)
{
    const double stores = s->item_n / fmin(w->store_width, s->width);
    return w->depth * step_cycles(core, s) +
           s->item_m * (fmin(stores, s->item_n / 2.0) + core->store_cycles);
}

/* Enough passes to make up for starting a work-item, or for unpacking its panel, and few enough to
 * keep all the cores busy. */
static int choose_rows(const struct problem *p, const struct workload *w, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    if (!target->runs_items_serially)
        return s->item_m;
    const double tiles = fmax(ceil(w->rows / s->item_m), 1);
    const double panels = fmax(count_panels(w, s), 1);
    const double wished = w->is_quantised
                              ? UNPACKING_PASSES
                              : target->core->item_cycles / tile_cycles(target->core, w, s);
    const double items = w->is_quantised ? target->busy_items / 2.0 : target->busy_items * 4.0;
    const double blocks = fmax(floor(tiles / fmax(wished, 1)), ceil(items / panels));
    double passes = ceil(tiles / blocks);
    if (w->is_quantised && !expr_is_const(p->contraction->extents[AXIS_M]))
        passes = fmax(passes, UNPACKING_PASSES / 2.0);
    return (int)passes * s->item_m;
}

static double cycles(const struct problem *p, const struct workload *w, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    const double panels = count_panels(w, s);
    const double tiles = ceil(w->rows / s->item_m);
    const double unpackings =
        unpacks_panels(target, p->contraction, s) ? ceil(w->rows / s->tile_m) : tiles;
    const double unpacking = w->depth * s->item_n / s->width * target->core->unpacking_cycles;
    return panels * (tiles * tile_cycles(target->core, w, s) +
                     (w->is_quantised ? unpackings * unpacking : 0));
}

double blocked_cycles(const struct problem *p, const struct schedule *s)
{
    const struct workload w = find_workload(p);
    const struct schedule whole = with_blocked_rows(p, s);
    return fmax(1, cycles(p, &w, &whole));
}

struct schedule with_blocked_rows(const struct problem *p, const struct schedule *s)
{
    const struct workload w = find_workload(p);
    struct schedule whole = *s;
    if (whole.tile_m == 0)
        whole.tile_m = choose_rows(p, &w, s);
    return whole;
}

/* Among those with the panels of `like`, unless that is NULL. */
static struct schedule find_cheapest(const struct problem *p, const struct schedule *like)
{
    const struct workload w = find_workload(p);
    const struct target *target = p->gen.target;
    /* Each row takes a register for its inputs too. */
    const int rows = (int)fmin(MOST_ROWS, target->vector_registers / 2.0 - 2);
    if (can_share_vectors(p, target->vector_width))
        return with_blocked_rows(
            p, &(struct schedule){"blocked", target->vector_width, rows, .item_n = (int)w.columns});
    struct schedule best = {0};
    double best_cycles = INFINITY;
    for (struct schedule s = {0}; next_blocked_candidate(p->gen.target, &s);) {
        if (like && (s.width != like->width || s.item_n != like->item_n))
            continue;
        s.tile_m = choose_rows(p, &w, &s);
        const double estimate = cycles(p, &w, &s);
        if (estimate < best_cycles) {
            best = s;
            best_cycles = estimate;
        }
    }
    return best;
}

/* The kernel for the typical sizes reads the same packed weights, so a batch must not change them.
 */
struct schedule choose_blocked(const struct problem *p)
{
    const int64_t batch = suppose_batch(p->gen.g, 0);
    const struct schedule typical = find_cheapest(p, NULL);
    suppose_batch(p->gen.g, batch);
    return batch ? find_cheapest(p, &typical) : typical;
}
