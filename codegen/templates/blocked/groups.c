/* Lets the narrow groups of a convolution share vectors. Their inputs lie side by side too, so a
 * shuffle of one vector takes the place of a broadcast. */
#include "codegen/lower/packing.h"
#include "codegen/templates/blocked/blocked.h"
#include "ir/address.h"

bool can_share_vectors(const struct problem *p, int width)
{
    struct graph *g = p->gen.g;
    const struct contraction *c = p->contraction;
    expr channels = c->extents[AXIS_N];
    if (!p->gen.target->has_unaligned_vectors || !expr_is_const(channels) || channels != c->k_run ||
        channels->min < 2 || channels->min >= width || width % channels->min != 0 ||
        !expr_divisible(g, c->extents[AXIS_BATCH], width / channels->min) || !c->b.packs_at_load ||
        c->b.matrix || has_quantised_weights(g, c) || stride_in_runs(g, c) != 1)
        return false;
    expr a = c->a.element;
    expr group = expr_var(g, AXIS_BATCH, c->extents[AXIS_BATCH]);
    if (a->op == OP_SELECT && !(a->args[0]->vars & group->vars))
        a = a->args[1];
    return a->op == OP_LOAD && address_stride(g, load_address(g, a), group) == channels;
}

int groups_in_vector(const struct schedule *s)
{
    return s->item_n < s->width ? s->width / s->item_n : 1;
}

void pack_groups(struct graph *g, struct contraction *c, const struct schedule *s)
{
    const int groups = groups_in_vector(s);
    struct contraction joined = *c;
    joined.extents[AXIS_BATCH] = index_quotient(g, c->extents[AXIS_BATCH], groups);
    joined.extents[AXIS_N] = expr_index(g, s->width);
    expr vector = expr_var(g, AXIS_BATCH, joined.extents[AXIS_BATCH]);
    expr lane = expr_var(g, AXIS_N, joined.extents[AXIS_N]);
    joined.b.element =
        operand_at(g, &c->b, index_combine(g, vector, groups, index_quotient(g, lane, s->item_n)),
                   index_digit(g, lane, 1, s->item_n), NULL);
    pack_operand(g, &joined, &joined.b, s->width);
    expr group = expr_var(g, AXIS_BATCH, c->extents[AXIS_BATCH]);
    lane = index_combine(g, index_digit(g, group, 1, groups), s->item_n,
                         expr_var(g, AXIS_N, c->extents[AXIS_N]));
    c->b.element = operand_at(g, &joined.b, index_quotient(g, group, groups), lane, NULL);
}

const char *spread_over_groups(struct kernel *k, const struct schedule *s, const char *vector,
                               int step)
{
    const char *swizzle = kernel_format(k, "%s.s", vector);
    for (int lane = 0; lane < s->width; lane++)
        swizzle = kernel_format(k, "%s%x", swizzle, (unsigned)(lane - lane % s->item_n + step));
    return swizzle;
}
