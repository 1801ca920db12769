#include "codegen/templates/batches.h"

enum {
    LARGEST_TRIED_BATCH = 1024
};

int64_t suppose_batch(struct graph *g, int64_t batch)
{
    const int64_t last = g->supposed_batch;
    g->supposed_batch = batch;
    return last;
}

int64_t size_in_batch(struct graph *g, expr size, int64_t batch)
{
    const int64_t last = suppose_batch(g, batch);
    const int64_t result = typical_size(g, size);
    suppose_batch(g, last);
    return result;
}

static expr work_of(const struct problem *p)
{
    return node_extent(p->gen.g, p->node, UINT64_MAX);
}

/* A map is left with one kernel, which the planner can join with its neighbours. */
static bool grows_with_batch(const struct problem *p)
{
    struct graph *g = p->gen.g;
    return p->batch == 0 && p->node->kind != NODE_MAP && (!p->forced || p->is_tuned) &&
           size_in_batch(g, work_of(p), 2) > typical_size(g, work_of(p));
}

/* The work decides, so that a large picture counts as a batch of small ones. */
static expr exceeds_batch(const struct problem *p, int64_t batch)
{
    struct graph *g = p->gen.g;
    return expr_less(g, expr_index(g, size_in_batch(g, work_of(p), batch)), work_of(p));
}

static expr reaches_batch(const struct problem *p, int64_t batch)
{
    struct graph *g = p->gen.g;
    return expr_less_equal(g, expr_index(g, size_in_batch(g, work_of(p), batch)), work_of(p));
}

static bool suits_batch(const struct kernel_template *kind, const struct problem *asked,
                        int64_t batch, struct problem **copy)
{
    struct problem larger = *asked;
    larger.batch = batch;
    suppose_batch(asked->gen.g, batch);
    const bool suits =
        expr_is(match_template(kind, &larger, copy), 1) && kind->is_worthwhile(*copy);
    suppose_batch(asked->gen.g, 0);
    return suits;
}

expr match_larger_batches(const struct kernel_template *kind, const struct problem *asked,
                          struct problem **copy)
{
    struct graph *g = asked->gen.g;
    int64_t least = grows_with_batch(asked) ? 2 : FAVOURED_BATCH + 1;
    while (least <= FAVOURED_BATCH && !suits_batch(kind, asked, least, copy))
        least *= 2;
    if (least > FAVOURED_BATCH) {
        *copy = NULL;
        return expr_bool(g, false);
    }
    expr sizes = reaches_batch(asked, least);
    for (int64_t batch = 2 * least; batch <= LARGEST_TRIED_BATCH; batch *= 2) {
        struct problem *larger = NULL;
        if (!suits_batch(kind, asked, batch, &larger))
            return expr_and(g, sizes, expr_not(g, exceeds_batch(asked, batch / 2)));
        *copy = batch <= FAVOURED_BATCH ? larger : *copy;
    }
    return sizes;
}

static struct schedule choose_for(const struct problem *p, int64_t batch)
{
    suppose_batch(p->gen.g, batch);
    const struct schedule s = p->kind->choose(p);
    suppose_batch(p->gen.g, 0);
    return s;
}

static bool is_chosen_for(const struct problem *p, int64_t batch, const struct schedule *s)
{
    const struct schedule chosen = choose_for(p, batch);
    return schedule_equal(&chosen, s);
}

void choose_for_batches(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct schedule usual = p->kind->choose(p);
    expr is_large = expr_bool(g, false);
    const struct schedule large = grows_with_batch(p) ? choose_for(p, FAVOURED_BATCH) : usual;
    /* It is written for the typical sizes, at which the axes may sort in another order. */
    if (!schedule_equal(&large, &usual) && p->kind->fits(p, &large)) {
        int64_t least = FAVOURED_BATCH;
        while (least > 2 && is_chosen_for(p, least / 2, &large))
            least /= 2;
        is_large = reaches_batch(p, least);
        add_variant(p, large, is_large, out);
    }
    add_variant(p, usual, expr_not(g, is_large), out);
}
