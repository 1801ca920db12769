/* Chooses between Winograd's two tile sizes and the direct form. */
#include "codegen/templates/winograd/winograd.h"

#include <math.h>

/* It rounds more and takes more memory, so it must be expected to take at most this share of the
 * direct form's time. */
static const double most_share = 0.8;

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct convolution c;
    if (!view_as_convolution(g, p->node, &c))
        return expr_bool(g, false);
    p->view = arena_copy(g->arena, &c, sizeof c);
    estimate_winograd(p);
    return expr_bool(g, true);
}

static bool is_worthwhile(const struct problem *p)
{
    const struct convolution *c = p->view;
    return fmin(c->shares[0], c->shares[1]) < most_share;
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct convolution *c = p->view;
    for (int i = 0; i < 2; i++) {
        if (isfinite(c->shares[i]))
            offer(p, c->schedules[i], out);
    }
}

static struct schedule choose(const struct problem *p)
{
    const struct convolution *c = p->view;
    return c->schedules[c->shares[1] < c->shares[0]];
}

static void transform_operands(struct problem *p, struct schedule *s)
{
    struct graph *g = p->gen.g;
    struct convolution *c = p->view;
    if (s->tile_m == 0)
        c->transformed = store_products(g, c, side_of(s));
    c->peaks = store_peaks(g, c, side_of(s));
    if (s->tile_m > 0)
        c->transformed =
            store_filters(g, c, side_of(s), expr_index(g, s->tile_k), expr_index(g, s->item_n));
}

const struct kernel_template winograd_template = {
    .name = "winograd",
    .match = match,
    .is_worthwhile = is_worthwhile,
    .fits = winograd_fits,
    .candidates = list_candidates,
    .choose = choose,
    .pack = transform_operands,
    .write = write_winograd,
};
