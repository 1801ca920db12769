#include "frontend/ops/common/attention.h"

#include <float.h>
#include <math.h>

void take_parts(struct op *op, struct value *x, const expr *widths, struct value **parts)
{
    struct graph *g = op->g;
    const expr total = expr_add(g, expr_add(g, widths[QUERIES], widths[KEYS]), widths[VALUES]);
    op_require_equal(op, x->shape.dims[x->shape.rank - 1], total,
                     "the packed width and those of queries, keys and values");
    expr first = expr_index(g, 0);
    for (int p = 0; p < PARTS; p++) {
        parts[p] = take_range(op, x, x->shape.rank - 1, first, widths[p]);
        first = expr_add(g, first, widths[p]);
    }
}

struct value *split_heads(struct op *op, struct value *x, expr heads)
{
    struct graph *g = op->g;
    const expr *dims = x->shape.dims;
    const expr features = op_divide_exactly(op, dims[2], heads, "the features of all heads");
    const struct nest map = map_begin(op, &(struct shape){4, {dims[0], heads, dims[1], features}});
    const expr column = expr_add(g, expr_mul(g, map.at[HEAD], features), map.at[FEATURE]);
    return nest_store(g, &map, expr_load(g, x, (expr[]){map.at[BATCH], map.at[TOKEN], column}));
}

struct value *merge_heads(struct op *op, struct value *x)
{
    const expr *dims = x->shape.dims;
    struct value *by_token = move_dimension(op, x, HEAD, TOKEN);
    const expr width = expr_mul(op->g, dims[HEAD], dims[FEATURE]);
    return reshape_value(op, by_token, &(struct shape){3, {dims[BATCH], dims[TOKEN], width}});
}

struct value *append_tokens(struct op *op, struct value *past, struct value *fresh)
{
    if (past->type != fresh->type || past->shape.rank != fresh->shape.rank)
        op_refuse(op, "the past must have rank %d and type %s", fresh->shape.rank,
                  dtype_name(fresh->type));
    return concat_values(op, (struct value *[]){past, fresh}, 2, TOKEN);
}

/* A contraction of `rows`, which has the query's heads, with `shared`, whose heads each serve a
 * group of those. The group is an axis of its own, so that one matrix product covers it. */
static struct grouped_nest product_begin(struct op *op, const struct value *rows,
                                         const struct value *shared, expr columns)
{
    const expr heads = shared->shape.dims[HEAD];
    op_require(op, at_least(op->g, heads, 1), "the keys and values have no heads");
    struct shape shape = rows->shape;
    const expr group = op_divide_exactly(op, shape.dims[HEAD], heads, "the query's heads");
    shape.dims[BATCH] =
        op_require_equal(op, shape.dims[BATCH], shared->shape.dims[BATCH], "the batch sizes");
    shape.dims[3] = columns;
    return grouped_begin(op, &shape, heads, group);
}

expr scale_product(struct graph *g, expr product, float scale, expr features)
{
    if (scale != 0)
        return times(g, product, scale);
    const expr root = expr_unary(g, OP_SQRT, expr_cast(g, product->type, features));
    return expr_mul(g, product, divide(g, number_like(g, root, 1), root));
}

struct value *attention_scores(struct op *op, struct value *query, struct value *key, float scale)
{
    struct graph *g = op->g;
    const expr features = op_require_equal(op, query->shape.dims[FEATURE], key->shape.dims[FEATURE],
                                           "the head sizes of queries and keys");
    const struct grouped_nest y = product_begin(op, query, key, key->shape.dims[TOKEN]);
    const expr *at = y.nest.at;
    const expr feature = node_add_inner(g, y.nest.node, features);
    const expr q = load_wide(g, query, (expr[]){at[BATCH], at[HEAD], at[QUERY], feature});
    const expr k = load_wide(g, key, (expr[]){at[BATCH], y.group, at[KEY], feature});
    const expr sum = node_contract(g, y.nest.node, q, k);
    return nest_store(g, &y.nest, scale_product(g, sum, scale, features));
}

struct value *cap_scores(struct op *op, struct value *scores)
{
    struct graph *g = op->g;
    const float cap = attr_float(op, "softcap", 0);
    if (cap <= 0)
        return scores;
    const struct nest map = map_begin(op, &scores->shape);
    const expr score = expr_load(g, scores, map.at);
    const expr squashed = expr_unary(g, OP_TANH, divide(g, score, number_like(g, score, cap)));
    return nest_store(g, &map, times(g, squashed, cap));
}

struct value *bias_scores(struct op *op, struct value *scores, struct value *bias)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &scores->shape);
    const expr extra = expr_cast(g, scores->type, broadcast_load(op, bias, &map.shape, map.at));
    return nest_store(g, &map, expr_add(g, expr_load(g, scores, map.at), extra));
}

struct value *hide_scores(struct graph *g, const struct nest *map, struct value *scores,
                          expr visible)
{
    const expr score = expr_load(g, scores, map->at);
    return nest_store(g, map, expr_select(g, visible, score, number_like(g, score, -INFINITY)));
}

struct value *hide_future(struct op *op, struct value *scores, expr past)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &scores->shape);
    return hide_scores(g, &map, scores,
                       expr_less_equal(g, map.at[KEY], expr_add(g, map.at[QUERY], past)));
}

struct value *attention_weights(struct op *op, struct value *scores, struct value *sinks)
{
    struct graph *g = op->g;
    const struct nest row = nest_along(g, NODE_REDUCE, &scores->shape, KEY);
    const expr score = expr_load(g, scores, row.at);
    const expr sink = sinks ? expr_cast(g, score->type, expr_load(g, sinks, &row.at[HEAD])) : NULL;
    /* With finite bounds on both, a row of -infinity gives 0 / 1. Other totals are at least 1. */
    const double lowest = score->type == TYPE_F64 ? -DBL_MAX : -FLT_MAX;
    expr largest = node_accumulate(g, row.node, OP_MAX, score);
    largest =
        expr_max(g, sink ? expr_max(g, largest, sink) : largest, number_like(g, score, lowest));
    const expr weight = expr_unary(g, OP_EXP, expr_sub(g, score, largest));
    expr total = nest_sum(g, &row, weight);
    if (sink)
        total = expr_add(g, total, expr_unary(g, OP_EXP, expr_sub(g, sink, largest)));
    return nest_store(g, &row, divide(g, weight, expr_max(g, total, number_like(g, total, 1))));
}

struct value *attention_result(struct op *op, struct value *weights, struct value *value,
                               enum dtype type)
{
    struct graph *g = op->g;
    const expr keys = op_require_equal(op, weights->shape.dims[KEY], value->shape.dims[TOKEN],
                                       "the numbers of keys and values");
    const struct grouped_nest y = product_begin(op, weights, value, value->shape.dims[FEATURE]);
    const expr *at = y.nest.at;
    const expr key = node_add_inner(g, y.nest.node, keys);
    const expr weight = load_wide(g, weights, (expr[]){at[BATCH], at[HEAD], at[QUERY], key});
    const expr v = expr_load(g, value, (expr[]){at[BATCH], y.group, key, at[FEATURE]});
    const expr sum = node_contract(g, y.nest.node, weight, expr_cast(g, weight->type, v));
    return nest_store_as(g, &y.nest, type, sum);
}

static struct value *rows_at(struct op *op, int input, struct value *positions)
{
    struct graph *g = op->g;
    struct value *table = op_input_ranked(op, input, 2);
    struct shape shape = positions->shape;
    shape_append(op, &shape, table->shape.dims[1]);
    const struct nest map = map_begin(op, &shape);
    const expr row = op_checked_index(op, expr_load(g, positions, map.at), table->shape.dims[0],
                                      "a position lies outside the tables of cosines and sines");
    return nest_store(g, &map, expr_load(g, table, (expr[]){row, map.at[2]}));
}

struct rotation rotation_at(struct op *op, int first, struct value *positions, bool interleaved)
{
    struct value *cosines = rows_at(op, first, positions);
    return (struct rotation){cosines, rows_at(op, first + 1, positions), interleaved};
}

struct value *rotate(struct op *op, struct value *x, const struct rotation *rotation)
{
    struct graph *g = op->g;
    const expr pairs = op_require_equal(op, rotation->cos->shape.dims[2],
                                        rotation->sin->shape.dims[2], "the tables' widths");
    const expr rotated = expr_scale(g, pairs, 2);
    op_require(op, expr_less_equal(g, rotated, x->shape.dims[FEATURE]),
               "the tables of cosines and sines are wider than half a head");
    const struct nest map = map_begin(op, &x->shape);
    const expr feature = map.at[FEATURE];
    const expr two = expr_index(g, 2);
    const expr distance = rotation->interleaved ? expr_index(g, 1) : pairs;
    const expr side = expr_floor_mod(g, expr_floor_div(g, feature, distance), two);
    const expr pair =
        rotation->interleaved ? expr_floor_div(g, feature, two) : expr_floor_mod(g, feature, pairs);
    const expr partner =
        expr_add(g, feature, expr_mul(g, distance, expr_offset(g, expr_scale(g, side, -2), 1)));

    const struct shape angles = {3, {x->shape.dims[BATCH], x->shape.dims[TOKEN], pairs}};
    const expr at[] = {map.at[BATCH], map.at[TOKEN], pair};
    const expr own = load_wide(g, x, map.at);
    const expr along = expr_mul(g, own, widen(g, broadcast_load(op, rotation->cos, &angles, at)));
    const expr across = expr_mul(g, widen(g, load_along(g, x, &map, FEATURE, partner)),
                                 widen(g, broadcast_load(op, rotation->sin, &angles, at)));
    const expr turned = expr_add(
        g, along, expr_select(g, equals(g, side, 0), expr_unary(g, OP_NEG, across), across));
    const expr y = expr_select(g, expr_less(g, feature, rotated), turned, own);
    return nest_store_as(g, &map, x->type, y);
}
