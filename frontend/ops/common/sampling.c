#include "frontend/ops/common/sampling.h"

void taps_add(struct graph *g, struct taps *taps, expr coordinate, expr dim, expr weight)
{
    const expr limit = expr_cast(g, coordinate->type, dim);
    taps->indices[taps->count] = nearest_index(g, coordinate, dim);
    taps->weights[taps->count] = weight;
    taps->present[taps->count] =
        expr_and(g, at_least(g, coordinate, 0), expr_less(g, coordinate, limit));
    taps->count++;
}

struct taps taps_linear(struct graph *g, expr coordinate, expr dim)
{
    const expr below = expr_unary(g, OP_FLOOR, coordinate);
    const expr part = expr_sub(g, coordinate, below);
    struct taps taps = {0};
    taps_add(g, &taps, below, dim, expr_sub(g, number_like(g, part, 1), part));
    taps_add(g, &taps, plus(g, below, 1), dim, part);
    return taps;
}

void op_require_samples(struct op *op, const struct value *x)
{
    for (int d = 2; d < x->shape.rank; d++)
        op_require(op, at_least(op->g, x->shape.dims[d], 1), "dimension %d of the input is empty",
                   d);
}

/* Each dimension in turn. A maximum needs the whole product of the weights at each element, while
 * a sum does not mind. */
static expr fold_from(struct graph *g, struct value *x, struct position position, int d,
                      const struct taps *axes, expr weight, enum expr_op fold)
{
    if (d == x->shape.rank)
        return expr_mul(g, weight, expr_cast(g, weight->type, expr_load(g, x, position.at)));
    const struct taps *taps = &axes[d - 2];
    expr result = NULL;
    for (int t = 0; t < taps->count; t++) {
        position.at[d] = taps->indices[t];
        const expr product = weight ? expr_mul(g, weight, taps->weights[t]) : taps->weights[t];
        const expr part =
            zero_unless(g, taps->present[t], fold_from(g, x, position, d + 1, axes, product, fold));
        result = result ? expr_binary(g, fold, result, part) : part;
    }
    return result;
}

expr sample_taps(struct graph *g, struct value *x, expr batch, expr channel,
                 const struct taps *axes, enum expr_op fold)
{
    ensure(g->arena, x->shape.rank > 2);
    return fold_from(g, x, (struct position){{batch, channel}}, 2, axes, NULL, fold);
}
