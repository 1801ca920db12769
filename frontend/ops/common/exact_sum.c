#include "frontend/ops/common/exact_sum.h"

#include "base/integers.h"

enum {
    /* An operand less its zero point lies in a range this long, which includes 0. */
    SPAN = 255,
    /* So a sum is exact if an output's positive weights add up to no more, and its negative too. */
    MAX_WEIGHT_SUM = (1 << 24) / SPAN
};

struct weight_bounds {
    int64_t largest; /* magnitude of one weight */
    int64_t sum;     /* of those of one sign that one output uses */
};

static int byte_at(const struct value *x, int64_t position)
{
    const int byte = ((const uint8_t *)x->data)[position];
    return x->type == TYPE_I8 && byte > INT8_MAX ? byte - (UINT8_MAX + 1) : byte;
}

static bool can_measure(struct graph *g, const struct quantised *w, expr outputs)
{
    return w->stored->data &&
           (!w->zero ||
            (w->zero->data && (has_one_element(g, w->zero) ||
                               (w->zero->shape.rank == 1 && w->zero->shape.dims[0] == outputs))));
}

static struct weight_bounds measure(struct graph *g, const struct quantised *w,
                                    bool outputs_are_rows)
{
    const struct shape *shape = &w->stored->shape;
    const int split = outputs_are_rows ? 1 : shape->rank - 1;
    const expr rows = size_between(g, shape, 0, split);
    const expr columns = size_between(g, shape, split, shape->rank);
    const expr outputs = outputs_are_rows ? rows : columns;
    if (!can_measure(g, w, outputs) || rows->max == 0 || columns->max == 0)
        return (struct weight_bounds){SPAN, INT64_MAX};
    const int64_t zero_stride = w->zero && !has_one_element(g, w->zero);
    int64_t *sums = arena_array(g->arena, 2 * (size_t)outputs->max, sizeof *sums);
    struct weight_bounds bounds = {1, 0};
    for (int64_t row = 0; row < rows->max; row++) {
        for (int64_t column = 0; column < columns->max; column++) {
            const int64_t output = outputs_are_rows ? row : column;
            const int weight = byte_at(w->stored, row * columns->max + column) -
                               (w->zero ? byte_at(w->zero, output * zero_stride) : 0);
            const int64_t magnitude = larger(weight, -weight);
            bounds.largest = larger(bounds.largest, magnitude);
            sums[2 * output + (weight < 0)] += magnitude;
        }
    }
    for (int64_t i = 0; i < 2 * outputs->max; i++)
        bounds.sum = larger(bounds.sum, sums[i]);
    return bounds;
}

/* A length that divides the steps spares the kernels a guard. */
static expr choose_length(struct graph *g, expr steps, int64_t longest)
{
    for (int64_t length = longest; expr_is_const(steps) && 2 * length > longest; length--) {
        if (steps->max % length == 0)
            return expr_index(g, length);
    }
    /* A power of two suits the kernels' tiles. */
    int64_t length = 1;
    while (2 * length <= longest)
        length *= 2;
    return expr_min(g, steps, expr_index(g, length));
}

struct exact_sum exact_sum_plan(struct graph *g, const struct quantised *weights,
                                bool outputs_are_rows, expr steps, expr taps)
{
    const expr one = expr_index(g, 1);
    struct exact_sum sum = {.steps = steps, .chunks = one, .chunk_length = steps, .type = TYPE_F32};
    const struct weight_bounds bounds = measure(g, weights, outputs_are_rows);
    const int64_t longest = MAX_WEIGHT_SUM / bounds.largest / larger(taps->max, 1);
    if (bounds.sum <= MAX_WEIGHT_SUM || steps->max <= longest)
        return sum;
    if (longest == 0) {
        sum.type = TYPE_I32;
        return sum;
    }
    sum.chunk_length = choose_length(g, steps, longest);
    sum.chunks = expr_ceil_div(g, steps, expr_index(g, sum.chunk_length->max));
    return sum;
}

expr exact_sum_add_axis(struct graph *g, struct exact_sum *sum, struct node *node)
{
    sum->chunk = node_add_outer(g, node, sum->chunks);
    const expr start = expr_scale(g, sum->chunk, sum->chunk_length->max);
    const expr step = expr_add(g, start, node_add_inner(g, node, sum->chunk_length));
    sum->is_inside = expr_less(g, step, sum->steps);
    return step;
}

static expr as_operand(struct graph *g, const struct exact_sum *sum, expr x)
{
    return expr_cast(g, sum->type, zero_unless(g, sum->is_inside, x));
}

struct value *exact_sum_store(struct op *op, const struct exact_sum *sum, const struct nest *nest,
                              expr term, expr factor)
{
    struct graph *g = op->g;
    term = as_operand(g, sum, term);
    factor = as_operand(g, sum, factor);
    const expr part = expr_cast(g, TYPE_I32, node_contract(g, nest->node, term, factor));
    if (expr_is(sum->chunks, 1))
        return nest_store(g, nest, part);
    struct nest chunked = {.node = nest->node, .shape = {1, {sum->chunks}}, .at = {sum->chunk}};
    shape_extend(op, &chunked.shape, &nest->shape);
    for (int d = 0; d < nest->shape.rank; d++)
        chunked.at[1 + d] = nest->at[d];
    struct value *parts = nest_store(g, &chunked, part);
    const struct nest total = nest_along(g, NODE_REDUCE, &parts->shape, 0);
    const expr result = nest_sum(g, &total, expr_load(g, parts, total.at));
    return reduction_store(g, &total, false, result);
}
