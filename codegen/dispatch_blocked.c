/* Prepares and writes a contraction for a target with no local memory. */
#include "codegen/dispatch.h"

enum {
    SHORT_SUM = 256
};

/* Whether a panel of b can be read where it lies: in whole vectors, and from few cache lines. */
static bool is_ready_for_blocks(struct graph *g, const struct contraction *c,
                                const struct schedule *s)
{
    return c->b.element->op == OP_LOAD && !c->b.packs_at_load &&
           typical_size(g, c->extents[AXIS_K]) <= SHORT_SUM &&
           expr_divisible(g, c->b.readable, s->item_n) &&
           loads_vectors_along(g, c, &c->b, AXIS_N, s->width);
}

void write_blocked_kernel(const struct generator *gen, struct contraction *c, struct launches *list)
{
    struct graph *g = gen->g;
    const bool obeys = is_forced(gen, TEMPLATE_BLOCKED) && blocked_fits(gen->target, gen->forced);
    const struct schedule s = obeys ? *gen->forced : choose_blocked_schedule(gen, c);
    /* A prologue would run in the innermost loop, one scalar at a time. */
    if (c->a.element->op != OP_LOAD && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        store_operand(g, c, &c->a);
    if (!is_ready_for_blocks(g, c, &s))
        pack_operand(g, c, &c->b, s.item_n);
    add_launch(gen, list, write_blocked(gen, c, &s), expr_bool(g, true));
}
