/* With a dynamic number of rows this template takes only the shapes with few of them, and a GEMM
 * template is its fallback for the others. */
#include "codegen/templates/matvec/stream.h"

#include "base/integers.h"
#include "codegen/lower/packing.h"
#include "codegen/units/unit.h"
#include "ir/address.h"

enum {
    PANEL_VECTORS = 4,
    MOST_TRIED_UNITS = 16,
    MOST_STREAMED_ROWS = 16
};

static int most_rows(const struct problem *p)
{
    const struct target *target = p->gen.target;
    const struct contraction *c = p->contraction;
    /* Where the rows vary each has its own work-items, and a CPU soon minds unpacking for each. */
    if (target->runs_items_serially)
        return expr_is_const(c->extents[AXIS_M]) ? FEW_ROWS : FEW_ROWS / 2;
    if (suits_matrix_unit(target->matrix_unit, p->node))
        return FEW_ROWS;
    const struct weight_layout layout = find_weight_layout(p->gen.g, target, c);
    return suits_stream(target, c, &layout) ? MOST_STREAMED_ROWS : FEW_ROWS;
}

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction c;
    /* A guard is a convolution's, whose rows are many whatever its sizes allow. */
    if (!view_as_product(g, p->node, p->gen.target, &c) || c.sum_type != TYPE_F32 ||
        !reads_only_constants(g, c.b.element) || !expr_is_const(c.extents[AXIS_K]) ||
        c.extents[AXIS_K]->max == 0 ||
        (c.a.element->op == OP_SELECT && expr_is_const(c.a.element->args[2]) &&
         (c.a.element->args[0]->vars & var_bit(AXIS_M))))
        return expr_bool(g, false);
    p->contraction = arena_copy(g->arena, &c, sizeof c);
    return expr_less_equal(g, c.extents[AXIS_M], expr_index(g, most_rows(p)));
}

static void pack_weights(struct graph *g, const struct target *target, struct contraction *c)
{
    const int64_t panel = (int64_t)target->vector_width * PANEL_VECTORS;
    if (target->cache_bytes == 0 && find_weight_layout(g, target, c).width >= target->vector_width)
        return;
    if (c->b.packs_at_load)
        pack_operand(g, c, &c->b, panel);
    else if (has_quantised_weights(g, c))
        pack_quantised_weights(g, c, panel);
}

/* The fallback's copy of the rows pays only for many, unless it has reordered the sum for it. */
static void share_weights(struct problem *p)
{
    struct contraction *theirs = p->fallback->contraction;
    if (theirs->flat[AXIS_K] == p->contraction->flat[AXIS_K])
        p->contraction->b = theirs->b;
    else
        p->contraction = theirs;
}

/* Weights that the fallback has packed at load exist in no other form, so it reads those. */
static void prepare(struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct contraction *c = p->contraction;
    if (!p->fallback)
        pack_weights(g, p->gen.target, p->contraction);
    else if ((c->b.packs_at_load || has_quantised_weights(g, c)) &&
             c->b.element != p->fallback->contraction->b.element)
        share_weights(p);
    const struct weight_layout layout = find_weight_layout(g, p->gen.target, p->contraction);
    p->view = arena_copy(g->arena, &layout, sizeof layout);
}

static bool streams(const struct problem *p)
{
    return suits_stream(p->gen.target, p->contraction, p->view);
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    return is_streamed(s) ? stream_fits(p, s) : matvec_fits(p, s);
}

static struct schedule choose(const struct problem *p)
{
    const int64_t rows = typical_size(p->gen.g, p->contraction->extents[AXIS_M]);
    return streams(p) ? choose_stream(p, (int)larger(1, smaller(rows, MOST_STREAMED_ROWS)))
                      : choose_matvec(p);
}

/* Several rows share the work of unpacking the weights, but one would pay for all of them. */
static void choose_variants(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    expr rows = p->contraction->extents[AXIS_M];
    if (!streams(p) || expr_is_const(rows)) {
        add_variant(p, choose(p), p->sizes, out);
        return;
    }
    expr is_one = expr_less_equal(g, rows, expr_index(g, 1));
    add_variant(p, choose_stream(p, (int)larger(1, smaller(rows->max, FEW_ROWS))),
                expr_not(g, is_one), out);
    add_variant(p, choose_stream(p, 1), is_one, out);
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct launch *launch =
        is_streamed(s) ? write_stream(p, s, (struct stream_extras){0}) : write_matvec(p, s);
    list_push(p->gen.g->arena, out, ((struct step){.launch = launch, .items = launch->items}));
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    if (streams(p)) {
        offer_neighbours(p, out);
        return;
    }
    struct schedule s = choose_matvec(p);
    for (s.item_n = 1; s.item_n <= MOST_TRIED_UNITS; s.item_n *= 2) {
        for (s.tile_n = 1; s.tile_n <= p->gen.target->group_size; s.tile_n *= 2) {
            for (s.slices = 1; matvec_fits(p, &s); s.slices *= 2)
                offer(p, s, out);
        }
    }
}

const struct kernel_template matvec_template = {
    .name = "matvec",
    .match = match,
    .prepare = prepare,
    .fits = fits,
    .candidates = list_candidates,
    .choose = choose,
    .choose_variants = choose_variants,
    .write = write,
};
