#include "codegen/templates/ladder.h"

#include "codegen/lower/packing.h"
#include "codegen/lower/windows.h"
#include "codegen/units/unit.h"
#include "ir/address.h"

#include <math.h>
#include <string.h>

enum {
    MAX_VARIANTS = 3,
    RUNGS_EACH_WAY = 8,
    RUNGS_ABOVE = 12,
    MAX_RUNGS = 2 * RUNGS_EACH_WAY + 1,
    TYPICAL_WEIGHT = 16,
    SMALLEST_WEIGHT = 3,
    MANY_COLUMNS = 1024,
    LARGE_MATRIX = 1 << 22
};

/* A further variant must save this share of the time, on average over the ladder. */
static const double worthwhile_gain = 0.02;

struct rung {
    struct product product;
    int64_t outputs;
    double weight;
    double cycles; /* of the best variant so far */
    int variant;
};

struct ladder {
    const struct problem *problem;
    int count;
    struct rung rungs[MAX_RUNGS];
};

static expr output_count(struct graph *g, const struct contraction *c)
{
    return expr_mul(g, c->extents[AXIS_BATCH], expr_mul(g, c->extents[AXIS_M], c->extents[AXIS_N]));
}

static bool can_move(expr symbol, int64_t size, bool up)
{
    if (up)
        return size > 0 && size <= symbol->max / 2;
    return size > 1 && size / 2 >= symbol->min;
}

/* Halves the largest symbol among the parts, or doubles the smallest. False when none can move. */
static bool climb(const struct expr_list *parts, int64_t *sizes, bool up)
{
    int64_t *chosen = NULL;
    for (int i = 0; i < parts->count; i++) {
        if (parts->items[i]->op != OP_SYMBOL)
            continue;
        int64_t *size = &sizes[parts->items[i]->number];
        if (can_move(parts->items[i], *size, up) &&
            (!chosen || (up ? *size < *chosen : *size > *chosen)))
            chosen = size;
    }
    if (chosen)
        *chosen = up ? *chosen * 2 : *chosen / 2;
    return chosen != NULL;
}

static struct product at_sizes(struct graph *g, const struct contraction *c, struct product product,
                               const int64_t *sizes)
{
    double *const extents[FLAT_AXES] = {&product.batch, &product.m, &product.n, &product.k};
    for (int i = 0; i < FLAT_AXES; i++)
        *extents[i] = fmax(1, (double)expr_evaluate(g, c->extents[i], sizes).i);
    return product;
}

static struct problem problem_at(const struct ladder *ladder, int rung)
{
    struct problem p = *ladder->problem;
    p.view = (void *)&ladder->rungs[rung].product;
    return p;
}

/* Keeps the rungs in order of size, and one for each size. */
static void add_rung(struct graph *g, const struct contraction *c, struct ladder *ladder,
                     const int64_t *sizes, struct product product)
{
    const struct rung rung = {at_sizes(g, c, product, sizes),
                              expr_evaluate(g, output_count(g, c), sizes).i,
                              ladder->count == 0 ? TYPICAL_WEIGHT : 1, 1e30, 0};
    for (int i = 0; i < ladder->count; i++) {
        if (ladder->rungs[i].outputs == rung.outputs)
            return;
    }
    int slot = ladder->count++;
    for (; slot > 0 && ladder->rungs[slot - 1].outputs > rung.outputs; slot--)
        ladder->rungs[slot] = ladder->rungs[slot - 1];
    ladder->rungs[slot] = rung;
}

/* A decoder's typical run has one row, which another template takes. The ladder then starts where
 * this one's shapes do, and favours none. */
static void build_ladder_above(const struct problem *p, struct ladder *ladder)
{
    struct graph *g = p->gen.g;
    const expr *extents = p->contraction->extents;
    const expr roots[] = {extents[AXIS_BATCH], extents[AXIS_M], extents[AXIS_N], extents[AXIS_K],
                          p->sizes};
    const struct expr_list parts = expr_parts(g, g->arena, roots, COUNT_OF(roots));
    int64_t *sizes = typical_sizes_briefly(g, &parts);
    for (int i = 0; i < RUNGS_ABOVE && climb(&parts, sizes, true); i++) {
        if (expr_evaluate(g, p->sizes, sizes).i)
            add_rung(g, p->contraction, ladder, sizes, *(const struct product *)p->view);
    }
    for (int i = 0; i < ladder->count; i++)
        ladder->rungs[i].weight = 1;
}

static void build_ladder(struct graph *g, const struct contraction *c,
                         const struct product *product, struct ladder *ladder)
{
    const struct expr_list parts = expr_parts(g, g->arena, c->extents, FLAT_AXES);
    add_rung(g, c, ladder, typical_sizes_briefly(g, &parts), *product);
    for (int up = 0; up < 2; up++) {
        int64_t *sizes = typical_sizes_briefly(g, &parts);
        for (int i = 0; i < RUNGS_EACH_WAY && climb(&parts, sizes, up); i++)
            add_rung(g, c, ladder, sizes, *product);
    }
    /* A decoder spends most of its time at the smallest size, one token at a time. */
    ladder->rungs[0].weight += SMALLEST_WEIGHT;
}

/* A candidate's time at each rung. */
struct timing {
    double cycles[MAX_RUNGS];
};

/* The mean logarithm of the speed-up that adding a candidate would bring. */
static double gain_from(const struct ladder *ladder, const struct timing *timing)
{
    double gain = 0;
    double weights = 0;
    for (int i = 0; i < ladder->count; i++) {
        const struct rung *rung = &ladder->rungs[i];
        if (timing->cycles[i] < rung->cycles)
            gain += rung->weight * log(rung->cycles / timing->cycles[i]);
        weights += rung->weight;
    }
    return gain / weights;
}

static double find_best_addition(const struct ladder *ladder, const struct timing *timings,
                                 int count, int *best)
{
    double best_gain = 0;
    for (int i = 0; i < count; i++) {
        const double gain = gain_from(ladder, &timings[i]);
        if (gain > best_gain) {
            *best = i;
            best_gain = gain;
        }
    }
    return best_gain;
}

static void adopt(struct ladder *ladder, const struct timing *timing, int variant)
{
    for (int i = 0; i < ladder->count; i++) {
        struct rung *rung = &ladder->rungs[i];
        if (timing->cycles[i] < rung->cycles) {
            rung->cycles = timing->cycles[i];
            rung->variant = variant;
        }
    }
}

/* Each rung's variant serves up to halfway to the next rung. */
static void divide_sizes(struct graph *g, expr outputs, const struct ladder *ladder, expr *ranges)
{
    expr is_above = expr_bool(g, true);
    for (int i = 0; i < ladder->count; i++) {
        const struct rung *rung = &ladder->rungs[i];
        const bool is_last = i + 1 == ladder->count;
        if (!is_last && rung[1].variant == rung->variant)
            continue;
        expr is_below = expr_bool(g, true);
        if (!is_last)
            is_below =
                expr_less_equal(g, outputs, expr_index(g, rung->outputs / 2 + rung[1].outputs / 2));
        expr *applies = &ranges[rung->variant];
        *applies = expr_or(g, *applies, expr_and(g, is_above, is_below));
        is_above = expr_not(g, is_below);
    }
}

struct selection {
    struct ladder ladder;
    int count;
    struct schedule schedules[MAX_VARIANTS];
};

static void select_schedules(struct selection *s)
{
    const struct problem smallest = problem_at(&s->ladder, 0);
    struct arena scratch = {.heap = smallest.gen.g->arena->heap};
    struct candidates candidates = {.arena = &scratch};
    smallest.kind->candidates(&smallest, &candidates);
    const int count = candidates.list.count;
    struct timing *timings = arena_array(&scratch, (size_t)count, sizeof *timings);
    for (int rung = 0; rung < s->ladder.count; rung++) {
        const struct problem p = problem_at(&s->ladder, rung);
        for (int i = 0; i < count; i++)
            timings[i].cycles[rung] = p.kind->cost(&p, &candidates.list.items[i].schedule);
    }
    for (; s->count < MAX_VARIANTS && s->count < s->ladder.count; s->count++) {
        int best = 0;
        if (find_best_addition(&s->ladder, timings, count, &best) < worthwhile_gain)
            break;
        s->schedules[s->count] = candidates.list.items[best].schedule;
        adopt(&s->ladder, &timings[best], s->count);
    }
    arena_free(&scratch);
}

static double encode_staging(struct staging staging)
{
    return 256.0 * staging.bits + 4.0 * staging.width + 2.0 * staging.is_transposed +
           staging.is_computed;
}

static const struct selection *recall_selection(struct graph *g, const struct ladder *ladder)
{
    const struct product *first = &ladder->rungs[0].product;
    struct {
        const struct kernel_template *kind;
        const struct target *target;
        double operands[3];
        double rungs[MAX_RUNGS][FLAT_AXES + 2];
    } key = {ladder->problem->kind,
             ladder->problem->gen.target,
             {encode_staging(first->a), encode_staging(first->b), first->element_bytes},
             {{0}}};
    for (int i = 0; i < ladder->count; i++) {
        const struct rung *rung = &ladder->rungs[i];
        const struct product *p = &rung->product;
        const double numbers[] = {p->batch, p->m, p->n, p->k, (double)rung->outputs, rung->weight};
        memcpy(key.rungs[i], numbers, sizeof numbers);
    }
    bool is_new = false;
    struct selection *selection =
        memo_lookup(g->arena, &g->memo, &key, sizeof key, sizeof *selection, &is_new);
    if (is_new) {
        selection->ladder = *ladder;
        select_schedules(selection);
    }
    return selection;
}

void choose_along_ladder(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    struct ladder ladder = {.problem = p};
    if (!typical_size(g, p->sizes))
        build_ladder_above(p, &ladder);
    if (ladder.count == 0)
        build_ladder(g, p->contraction, p->view, &ladder);
    const struct selection *chosen = recall_selection(g, &ladder);
    expr ranges[MAX_VARIANTS] = {0};
    for (int i = 0; i < chosen->count; i++)
        ranges[i] = expr_bool(g, false);
    divide_sizes(g, output_count(g, p->contraction), &chosen->ladder, ranges);
    for (int i = 0; i < chosen->count; i++)
        add_variant(p, chosen->schedules[i], ranges[i], out);
}

void store_reused_rows(struct problem *p, enum dtype type)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    const int64_t columns = typical_size(g, c->extents[AXIS_N]);
    if (columns < MANY_COLUMNS || typical_size(g, c->extents[AXIS_K]) < LARGE_MATRIX / columns ||
        reads_only_constants(g, c->a.element) || find_windows(g, c->node).count > 0)
        return;
    const int overflow = type == TYPE_F16 ? operand_overflow(g, c->node, c->a.element) : 0;
    pack_operand_as(g, c, &c->a, 1, type, chunk_elements(type));
    expr_as_load(c->a.element)->source->overflow = overflow;
}

void set_product(struct problem *p, struct product product)
{
    struct graph *g = p->gen.g;
    product = at_sizes(g, p->contraction, product, NULL);
    p->view = arena_copy(g->arena, &product, sizeof product);
    expr outputs = output_count(g, p->contraction);
    const int64_t typical = typical_size(g, outputs);
    if (p->is_tuned && typical < INT64_MAX / 2)
        p->tuned_sizes =
            expr_and(g, expr_less_equal(g, expr_index(g, typical - typical / 3), outputs),
                     expr_less_equal(g, outputs, expr_index(g, typical + typical / 3)));
}

const char *describe_staging(const struct problem *p)
{
    const struct product *x = p->view;
    return arena_printf(p->gen.g->arena,
                        " element_bytes=%d a_width=%d a_transposed=%d a_computed=%d b_width=%d "
                        "b_transposed=%d b_computed=%d",
                        x->element_bytes, x->a.width, x->a.is_transposed, x->a.is_computed,
                        x->b.width, x->b.is_transposed, x->b.is_computed);
}
