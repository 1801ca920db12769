#include "frontend/ops/common/scores.h"

#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/pieces.h"

#include <math.h>

struct value *input_rows(struct op *op, int i, enum dtype type)
{
    op_expect_rank(op, i, 1, 2);
    struct value *x = convert_value(op, op_input_of(op, i, NUMBERS), type);
    return x->shape.rank == 1 ? add_dimension(op, x, 0) : x;
}

struct value *weigh_rows(struct op *op, struct value *rows, struct value *matrix,
                         struct value *offsets)
{
    op_require_equal(op, rows->shape.dims[1], matrix->shape.dims[1],
                     "the input's features and those that the model takes");
    const struct setting transposed = {.name = "transB", .number = 1, .is_integer = true};
    return delegate(op, (struct delegation){.name = "Gemm",
                                            .inputs = {rows, matrix, offsets},
                                            .settings = {transposed}});
}

enum transform read_transform(struct op *op)
{
    return (enum transform)attr_choice(op, "post_transform",
                                       "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT");
}

/* A softmax in which a score of 0 takes no part, and stays 0. */
static struct value *softmax_of_nonzero(struct graph *g, struct value *scores)
{
    const struct nest row = nest_along(g, NODE_REDUCE, &scores->shape, 1);
    const expr score = load_wide(g, scores, row.at);
    const expr largest = node_accumulate(g, row.node, OP_MAX, score);
    const expr counts = expr_less(g, number_like(g, score, 1e-7), expr_unary(g, OP_ABS, score));
    const expr weight = zero_unless(g, counts, expr_unary(g, OP_EXP, expr_sub(g, score, largest)));
    const expr share = divide(g, weight, nest_sum(g, &row, weight));
    return nest_store_as(g, &row, scores->type, share);
}

/* The normal quantile, by Winitzki's approximation of the inverse error function. It is off by up
 * to 0.2%, but is what ONNX Runtime computes. */
static struct value *probit(struct op *op, struct value *scores)
{
    static const double a = 0.147;
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &scores->shape);
    const expr x = plus(g, times(g, load_wide(g, scores, map.at), 2), -1);
    const expr logarithm =
        expr_unary(g, OP_LOG, expr_mul(g, plus(g, times(g, x, -1), 1), plus(g, x, 1)));
    const expr half = plus(g, times(g, logarithm, 0.5), 2 / (M_PI * a));
    const expr root =
        expr_unary(g, OP_SQRT, expr_sub(g, expr_mul(g, half, half), times(g, logarithm, 1 / a)));
    /* Near x = 0, rounding could take the difference below 0. */
    const expr square = expr_max(g, expr_sub(g, root, half), number_like(g, x, 0));
    const expr size = times(g, expr_unary(g, OP_SQRT, square), M_SQRT2);
    const expr y = expr_select(g, at_least(g, x, 0), size, expr_unary(g, OP_NEG, size));
    return nest_store_as(g, &map, scores->type, y);
}

struct value *apply_transform(struct op *op, struct value *scores, enum transform transform)
{
    switch (transform) {
    case TRANSFORM_SOFTMAX:
        return delegate_plain(op, "Softmax", scores, NULL);
    case TRANSFORM_LOGISTIC:
        return delegate_plain(op, "Sigmoid", scores, NULL);
    case TRANSFORM_SOFTMAX_ZERO:
        return softmax_of_nonzero(op->g, scores);
    case TRANSFORM_PROBIT:
        return probit(op, scores);
    default:
        return scores;
    }
}

struct value *finish_scores(struct op *op, struct value *scores)
{
    const enum transform transform = read_transform(op);
    if (!expr_is(scores->shape.dims[1], 1) || transform == TRANSFORM_PROBIT)
        scores = apply_transform(op, scores, transform);
    return convert_value(op, scores, TYPE_F32);
}

struct value *finish_pair(struct op *op, struct value *scores, double total)
{
    struct graph *g = op->g;
    const enum transform transform = read_transform(op);
    const struct nest map =
        map_begin(op, &(struct shape){2, {scores->shape.dims[0], expr_index(g, 2)}});
    const expr second = expr_load(g, scores, (expr[]){map.at[0], expr_index(g, 0)});
    const expr first =
        expr_sub(g, number_like(g, second, transform == TRANSFORM_LOGISTIC ? 0 : total), second);
    struct value *pair =
        nest_store(g, &map, expr_select(g, equals(g, map.at[1], 0), first, second));
    if (transform == TRANSFORM_LOGISTIC || transform == TRANSFORM_PROBIT)
        pair = apply_transform(op, pair, transform);
    return convert_value(op, pair, TYPE_F32);
}

struct value *read_classes(struct op *op, const char *name)
{
    struct value *strings = attr_vector(op, "classlabels_strings");
    struct value *integers = attr_vector(op, name);
    struct value *classes = length_of(strings) > 0 ? strings : integers;
    if (length_of(classes) == 0 || classes->type != TYPE_I64)
        op_refuse(op, "attribute 'classlabels_strings' or '%s' must list the classes", name);
    return classes;
}

struct value *best_columns(struct op *op, struct value *scores)
{
    return delegate(
        op, (struct delegation){.name = "ArgMax",
                                .inputs = {scores},
                                .settings = {{.name = "axis", .number = 1, .is_integer = true},
                                             {.name = "keepdims", .is_integer = true}}});
}

struct value *scores_above(struct op *op, struct value *scores, int column, double threshold)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &(struct shape){1, {scores->shape.dims[0]}});
    const expr score = expr_load(g, scores, (expr[]){map.at[0], expr_index(g, column)});
    return nest_store_as(g, &map, TYPE_I64, exceeds(g, score, threshold));
}

struct value *name_classes(struct op *op, struct value *classes, struct value *positions)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &positions->shape);
    struct value *named = nest_store(g, &map, look_up(g, classes, expr_load(g, positions, map.at)));
    named->labels = classes->labels;
    return named;
}
