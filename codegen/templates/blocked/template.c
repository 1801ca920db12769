/* The blocked GEMM's row in the table, and how it packs its operands. */
#include "codegen/lower/packing.h"
#include "codegen/templates/blocked/blocked.h"
#include "ir/address.h"

enum {
    SHORT_SUM = 256,
    SHORT_RUN = 8,
    MOST_TRIED_VECTORS = 6
};

static expr match(struct problem *p)
{
    return is_integer_product(p->node) ? expr_bool(p->gen.g, false) : match_matrices(p);
}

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
    struct node *map = create_helper(g, NODE_MAP, context);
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
static void simplify_rows(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    const bool widens = p->gen.target->widens_halves_slowly && expr_holds_halves(c->a.element);
    if ((expr_as_load(c->a.element) && !widens) ||
        (c->k_run->max >= SHORT_RUN && stride_in_runs(g, c) > 0) ||
        can_share_vectors(p, p->gen.target->vector_width) || pad_rows(&p->gen, c))
        return;
    if (widens)
        c->a.element = expr_rewrite(g, c->a.element, load_widened, (void *)c->node);
    if (!expr_as_load(c->a.element) && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        pack_operand(g, c, &c->a, 1);
}

/* Short runs, such as the two nibbles of a byte, help only a loop that unpacks as it goes. */
static void join_runs(struct graph *g, struct contraction *c)
{
    struct contraction joined = *c;
    joined.k_run = c->extents[AXIS_K];
    if (stride_in_runs(g, &joined) > 0)
        *c = joined;
}

static struct value *store_zeros(struct graph *g, int64_t count)
{
    const struct shape shape = {1, {expr_index(g, count)}};
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, &shape);
    return node_store(g, map, &shape, position.at, expr_number(g, TYPE_F32, 0));
}

static void pack_panels(struct problem *p, struct schedule *s)
{
    struct graph *g = p->gen.g;
    struct contraction *c = p->contraction;
    *s = with_blocked_rows(p, s);
    const int groups = groups_in_vector(s);
    if (groups > 1)
        pack_groups(g, c, s);
    else if (has_quantised_weights(g, c))
        pack_quantised_weights(g, c, s->item_n);
    else if (!is_ready_for_blocks(g, c, s))
        pack_operand(g, c, &c->b, s->item_n);
    if (groups == 1 && (expr_as_load(c->b.element) || unpacks_panels(p->gen.target, c, s)))
        join_runs(g, c);
    const int64_t stride = stride_in_runs(g, c);
    if (stride > 0 && c->a.element->op != OP_LOAD)
        p->view = store_zeros(g, stride * c->k_run->max * groups + 1);
}

/* The tuner may try register tiles that the cost model would never choose. */
static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct target *target = p->gen.target;
    for (int width = target->vector_width; width >= 4; width /= 2) {
        for (int rows = 1; rows <= MAX_REGISTER_ROWS && can_share_vectors(p, width); rows++)
            offer(p,
                  (struct schedule){"blocked", width, rows,
                                    .item_n = (int)p->contraction->k_run->min},
                  out);
        for (int vectors = 1; vectors <= MOST_TRIED_VECTORS; vectors++) {
            for (int rows = 1; rows * vectors < target->vector_registers; rows++)
                offer(p, (struct schedule){"blocked", width, rows, .item_n = vectors * width}, out);
        }
    }
}

const struct kernel_template blocked_template = {
    .name = "blocked",
    .match = match,
    .prepare = simplify_rows,
    .fits = blocked_fits,
    .candidates = list_candidates,
    .cost = blocked_cycles,
    .choose = choose_blocked,
    .pack = pack_panels,
    .write = write_blocked,
};
