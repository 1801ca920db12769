/* With dynamic sizes no one tiling is good for all, so a few are compiled and the amount of work
 * picks one. They are chosen along a ladder of sizes that halves and doubles the typical ones. */
#include "codegen/templates/tiled/variants.h"

#include "ir/memo.h"

#include <math.h>
#include <string.h>

enum {
    RUNGS_EACH_WAY = 8,
    MAX_RUNGS = 2 * RUNGS_EACH_WAY + 1,
    TYPICAL_WEIGHT = 16,
    SMALLEST_WEIGHT = 3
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
    const struct target *target;
    const struct tiling *tiling;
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

/* Keeps the rungs in order of size, and one for each size. */
static void add_rung(struct graph *g, const struct contraction *c, struct ladder *ladder,
                     const int64_t *sizes, struct product product)
{
    double *const extents[FLAT_AXES] = {&product.batch, &product.m, &product.n, &product.k};
    for (int i = 0; i < FLAT_AXES; i++)
        *extents[i] = fmax(1, (double)expr_evaluate(g, c->extents[i], sizes).i);
    const struct rung rung = {product, expr_evaluate(g, output_count(g, c), sizes).i,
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

/* The mean logarithm of the speed-up that adding a schedule would bring. */
static double gain_from(const struct ladder *ladder, const struct schedule *s)
{
    double gain = 0;
    double weights = 0;
    for (int i = 0; i < ladder->count; i++) {
        const struct rung *rung = &ladder->rungs[i];
        gain +=
            rung->weight *
            fmax(0, log(rung->cycles / ladder->tiling->cycles(ladder->target, &rung->product, s)));
        weights += rung->weight;
    }
    return gain / weights;
}

static double find_best_addition(const struct ladder *ladder, struct schedule *best)
{
    struct schedule s = {0};
    double best_gain = 0;
    while (ladder->tiling->next_candidate(ladder->target, &s)) {
        const bool fits = ladder->tiling->fits(ladder->target, &ladder->rungs[0].product, &s);
        const double gain = fits ? gain_from(ladder, &s) : 0;
        if (gain > best_gain) {
            *best = s;
            best_gain = gain;
        }
    }
    return best_gain;
}

static void adopt(struct ladder *ladder, const struct schedule *s, int variant)
{
    for (int i = 0; i < ladder->count; i++) {
        struct rung *rung = &ladder->rungs[i];
        const double cycles = ladder->tiling->cycles(ladder->target, &rung->product, s);
        if (cycles < rung->cycles) {
            rung->cycles = cycles;
            rung->variant = variant;
        }
    }
}

/* Each rung's variant serves up to halfway to the next rung. */
static void divide_sizes(struct graph *g, expr outputs, const struct ladder *ladder,
                         struct variant *variants)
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
        expr *applies = &variants[rung->variant].applies;
        *applies = expr_or(g, *applies, expr_and(g, is_above, is_below));
        is_above = expr_not(g, is_below);
    }
}

struct selection {
    struct ladder ladder;
    int count;
    struct schedule schedules[MAX_CHOSEN_VARIANTS];
};

static void select_schedules(struct selection *s)
{
    for (; s->count < MAX_CHOSEN_VARIANTS && s->count < s->ladder.count; s->count++) {
        if (find_best_addition(&s->ladder, &s->schedules[s->count]) < worthwhile_gain)
            break;
        adopt(&s->ladder, &s->schedules[s->count], s->count);
    }
}

static double encode_staging(struct staging staging)
{
    return 4.0 * staging.width + 2.0 * staging.is_transposed + staging.is_computed;
}

static const struct selection *recall_selection(struct graph *g, const struct ladder *ladder)
{
    const struct product *first = &ladder->rungs[0].product;
    struct {
        const struct tiling *tiling;
        const struct target *target;
        double operands[3];
        double rungs[MAX_RUNGS][FLAT_AXES + 2];
    } key = {ladder->tiling,
             ladder->target,
             {encode_staging(first->a), encode_staging(first->b), first->element_bytes},
             {{0}}};
    for (int i = 0; i < ladder->count; i++) {
        const struct rung *rung = &ladder->rungs[i];
        const struct product *p = &rung->product;
        const double numbers[] = {p->batch, p->m, p->n, p->k, (double)rung->outputs, rung->weight};
        memcpy(key.rungs[i], numbers, sizeof numbers);
    }
    bool is_new = false;
    struct selection *selection = memo_lookup(g, &key, sizeof key, sizeof *selection, &is_new);
    if (is_new) {
        selection->ladder = *ladder;
        select_schedules(selection);
    }
    return selection;
}

int choose_tiled_variants(const struct generator *gen, const struct contraction *c,
                          const struct tiling *tiling, const struct product *product,
                          struct variant variants[MAX_VARIANTS])
{
    struct ladder ladder = {.target = gen->target, .tiling = tiling};
    build_ladder(gen->g, c, product, &ladder);
    const struct selection *chosen = recall_selection(gen->g, &ladder);
    for (int i = 0; i < chosen->count; i++)
        variants[i] = (struct variant){chosen->schedules[i], expr_bool(gen->g, false)};
    divide_sizes(gen->g, output_count(gen->g, c), &chosen->ladder, variants);
    return chosen->count;
}

int add_forced_variant(const struct generator *gen, const struct contraction *c,
                       struct variant variants[MAX_VARIANTS], int count)
{
    struct graph *g = gen->g;
    expr outputs = output_count(g, c);
    const int64_t typical = typical_size(g, outputs);
    expr applies = expr_bool(g, true);
    if (gen->is_tuned && typical < INT64_MAX / 2)
        applies = expr_and(g, expr_less_equal(g, expr_index(g, typical - typical / 3), outputs),
                           expr_less_equal(g, outputs, expr_index(g, typical + typical / 3)));
    for (int i = 0; i < count; i++)
        variants[i].applies = expr_and(g, variants[i].applies, expr_not(g, applies));
    variants[count] = (struct variant){*gen->forced, applies};
    return count + 1;
}
