/* Prepares and writes a contraction for a target with no local memory. */
#include "codegen/dispatch.h"

enum {
    SHORT_SUM = 256
};

/* Whether a panel of b can be read where it lies: in whole vectors, and from few cache lines. */
static bool is_ready_for_blocks(struct graph *g, const struct contraction *c,
                                const struct schedule *s)
{
    return expr_as_load(c->b.element) && !c->b.packs_at_load &&
           typical_size(g, c->extents[AXIS_K]) <= SHORT_SUM &&
           expr_divisible(g, c->b.readable, s->item_n) &&
           loads_vectors_along(g, c, &c->b, AXIS_N, s->width);
}

static expr load_widened(struct graph *g, expr e, const expr *args, void *context)
{
    (void)args;
    expr load = e->op == OP_CAST ? expr_as_load(e) : NULL;
    if (!load || load->source->data)
        return NULL;
    const struct shape *shape = &load->source->shape;
    struct node *map = node_create(g, NODE_MAP);
    node_inherit_origins(g, map, context);
    const struct position p = node_add_outers(g, map, shape);
    expr widened = expr_cast(g, TYPE_F32, expr_load(g, load->source, p.at));
    return expr_load(g, node_store(g, map, shape, p.at, widened), load->args);
}

void write_blocked_kernel(const struct generator *gen, struct contraction *c, struct launches *list)
{
    struct graph *g = gen->g;
    const bool obeys = is_forced(gen, TEMPLATE_BLOCKED) && blocked_fits(gen->target, gen->forced);
    const struct schedule s = obeys ? *gen->forced : choose_blocked_schedule(gen, c);
    /* A prologue would run in the innermost loop, one scalar at a time. So would widening. */
    if (gen->target->suits == CPU_DEVICE && expr_holds_halves(c->a.element))
        c->a.element = expr_rewrite(g, c->a.element, load_widened, (void *)c->node);
    if (!expr_as_load(c->a.element) && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        store_operand(g, c, &c->a);
    if (!is_ready_for_blocks(g, c, &s))
        pack_operand(g, c, &c->b, s.item_n);
    add_launch(gen, list, write_blocked(gen, c, &s), expr_bool(g, true));
}
