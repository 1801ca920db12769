/* Chooses between Winograd's two tile sizes and the direct form. */
#include "codegen/templates/winograd/winograd.h"

#include <math.h>

/* It rounds more and takes more memory, so it must be expected to take at most this share of the
 * direct form's time. */
static const double most_share = 0.8;

struct view {
    struct convolution c;
    struct schedule schedules[2]; /* the best for each side */
    double shares[2];
};

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct view v = {0};
    if (!view_as_convolution(g, p->node, &v.c))
        return expr_bool(g, false);
    for (int i = 0; i < 2; i++)
        v.shares[i] = winograd_share(&p->gen, &v.c, 2 + 2 * i, &v.schedules[i]);
    p->view = arena_copy(g->arena, &v, sizeof v);
    return expr_bool(g, true);
}

static bool is_worthwhile(const struct problem *p)
{
    const struct view *v = p->view;
    return fmin(v->shares[0], v->shares[1]) < most_share;
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    const struct view *v = p->view;
    return winograd_fits(&p->gen, &v->c, s);
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct view *v = p->view;
    for (int i = 0; i < 2; i++) {
        if (isfinite(v->shares[i]))
            offer(p, v->schedules[i], out);
    }
}

static struct schedule choose(const struct problem *p)
{
    const struct view *v = p->view;
    return v->schedules[v->shares[1] < v->shares[0]];
}

static void transform_operands(struct problem *p, struct schedule *s)
{
    struct graph *g = p->gen.g;
    struct convolution *c = &((struct view *)p->view)->c;
    if (s->tile_m == 0)
        c->transformed = store_products(g, c, side_of(s));
    c->peaks = store_peaks(g, c, side_of(s));
    if (s->tile_m > 0)
        c->transformed =
            store_filters(g, c, side_of(s), expr_index(g, s->tile_k), expr_index(g, s->item_n));
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct view *v = p->view;
    add_launch(p, (s->tile_m > 0 ? write_whole_winograd : write_winograd_outputs)(&p->gen, &v->c, s),
               out);
}

const struct kernel_template winograd_template = {
    .name = "winograd",
    .match = match,
    .is_worthwhile = is_worthwhile,
    .fits = fits,
    .candidates = list_candidates,
    .choose = choose,
    .pack = transform_operands,
    .write = write,
};
