/* Prepares and writes a contraction for a target with no local memory. */
#include "codegen/templates/dispatch.h"

#include "codegen/templates/blocked/blocked.h"
#include "codegen/templates/blocked/operands.h"
#include "ir/address.h"

enum {
    SHORT_SUM = 256,
    SHORT_RUN = 8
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

static bool pad_rows(const struct generator *gen, struct contraction *c)
{
    struct graph *g = gen->g;
    if (reads_only_constants(g, c->a.element) ||
        !reads_only_constants(g, c->node->accumulators.items[0].factor))
        return false;
    struct node *padded = node_copy(g, c->node);
    return store_padded_input(g, padded, gen->target->vector_width) &&
           view_as_matrices(g, padded, gen->target, c);
}

/* A guard, a prologue or widening would run in the innermost loop, one scalar at a time. */
static void simplify_rows(const struct generator *gen, struct contraction *c)
{
    struct graph *g = gen->g;
    const bool widens = gen->target->widens_halves_slowly && expr_holds_halves(c->a.element);
    if ((expr_as_load(c->a.element) && !widens) ||
        (c->k_run->max >= SHORT_RUN && stride_in_runs(g, c) > 0) || pad_rows(gen, c))
        return;
    if (widens)
        c->a.element = expr_rewrite(g, c->a.element, load_widened, (void *)c->node);
    if (!expr_as_load(c->a.element) && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        store_operand(g, c, &c->a);
}

/* Short runs, such as the two nibbles of a byte, help only a loop that unpacks as it goes. */
static void join_runs(struct graph *g, struct contraction *c)
{
    struct contraction joined = *c;
    joined.k_run = c->extents[AXIS_K];
    if (stride_in_runs(g, &joined) > 0)
        *c = joined;
}

void write_blocked_kernel(const struct generator *gen, struct contraction *c, struct launches *list)
{
    struct graph *g = gen->g;
    simplify_rows(gen, c);
    const bool obeys = is_forced(gen, TEMPLATE_BLOCKED) && blocked_fits(gen->target, gen->forced);
    const struct schedule s =
        obeys ? with_blocked_rows(gen, c, gen->forced) : choose_blocked_schedule(gen, c);
    if (has_quantised_weights(g, c))
        pack_quantised_weights(g, c, s.item_n);
    else if (!is_ready_for_blocks(g, c, &s))
        pack_operand(g, c, &c->b, s.item_n);
    if (expr_as_load(c->b.element) || unpacks_panels(gen->target, c, &s))
        join_runs(g, c);
    add_launch(gen, list, write_blocked(gen, c, &s), expr_bool(g, true));
}
