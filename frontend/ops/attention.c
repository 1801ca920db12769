/* ONNX's own attention and rotary embedding. */
#include "frontend/ops/common/attention.h"

#include <math.h>

/* Input `i` with its heads apart. `attribute` counts them. */
static struct value *read_heads(struct op *op, struct value *x, int i, const char *attribute)
{
    const int rank = op_expect_rank(op, 0, 3, 4)->shape.rank;
    op_expect_rank(op, i, rank, rank);
    if (x->shape.rank == 3)
        return split_heads(op, x, attr_count(op, attribute));
    const int64_t heads = attr_size(op, attribute, 0, 0);
    if (heads > 0)
        op_require_equal(op, x->shape.dims[HEAD], expr_index(op->g, heads), "the numbers of heads");
    return x;
}

/* A mask that is shorter than the keys hides the rest. */
static struct value *apply_mask(struct op *op, struct value *scores, struct value *mask)
{
    struct graph *g = op->g;
    op_expect_rank(op, 3, 1, 4);
    const struct nest map = map_begin(op, &scores->shape);
    struct shape covered = map.shape;
    covered.dims[KEY] = mask->shape.dims[mask->shape.rank - 1];
    op_require(op, expr_less_equal(g, covered.dims[KEY], map.shape.dims[KEY]),
               "the mask is longer than the keys");
    const expr score = expr_load(g, scores, map.at);
    const expr hidden = number_like(g, score, -INFINITY);
    const expr entry = broadcast_load(op, mask, &covered, map.at);
    const expr masked = mask->type == TYPE_BOOL
                            ? expr_select(g, entry, score, hidden)
                            : expr_add(g, score, expr_cast(g, score->type, entry));
    return nest_store(g, &map,
                      expr_select(g, expr_less(g, map.at[KEY], covered.dims[KEY]), masked, hidden));
}

/* In a padded cache the queries are its last real tokens, so that is where causality is aligned,
 * as in ONNX Runtime. */
static struct value *hide_padding(struct op *op, struct value *scores, bool causal)
{
    struct graph *g = op->g;
    const struct shape batch = shape_between(&scores->shape, 0, 1);
    struct value *lengths = op_input_shaped(op, 6, 1U << TYPE_I64, &batch);
    const struct nest map = map_begin(op, &scores->shape);
    const expr later = expr_offset(g, expr_sub(g, map.shape.dims[QUERY], map.at[QUERY]), -1);
    const expr key = expr_cast(g, TYPE_I64, causal ? expr_add(g, map.at[KEY], later) : map.at[KEY]);
    return hide_scores(g, &map, scores, expr_less(g, key, expr_load(g, lengths, map.at)));
}

static float read_scale(struct op *op)
{
    if (attr_float(op, "scale", 1) == 0)
        op_refuse(op, "attribute 'scale' is 0; leave it out for 1 / sqrt(head size)");
    return attr_float(op, "scale", 0);
}

enum stage {
    PRODUCT,
    CAPPED,
    MASKED,
    WEIGHTS,
    STAGES
};

static struct value *lower_attention(struct graph *g, struct op *op)
{
    struct value *query = read_heads(op, op_input(op, 0), 0, "q_num_heads");
    struct value *key = read_heads(op, op_input_alike(op, 1), 1, "kv_num_heads");
    struct value *value = read_heads(op, op_input_of(op, 2, FLOATS), 2, "kv_num_heads");
    expr past = expr_index(g, 0);
    if (op_has_input(op, 4) || op_has_input(op, 5)) {
        op_forbid_input(op, 6, "nonpad_kv_seqlen beside a past");
        key = append_tokens(op, op_input(op, 4), key);
        value = append_tokens(op, op_input(op, 5), value);
        past = op_input(op, 4)->shape.dims[TOKEN];
    }
    op_set_output(op, 1, key);
    op_set_output(op, 2, value);

    struct value *stages[STAGES] = {attention_scores(op, query, key, read_scale(op))};
    stages[CAPPED] = cap_scores(op, stages[PRODUCT]);
    struct value *scores = stages[CAPPED];
    if (op_has_input(op, 3))
        scores = apply_mask(op, scores, op_input_of(op, 3, NUMBERS | BOOLS));
    const bool causal = attr_flag(op, "is_causal", false);
    if (op_has_input(op, 6))
        scores = hide_padding(op, scores, causal);
    else if (causal)
        scores = hide_future(op, scores, past);
    stages[MASKED] = scores;
    /* The precision asked for is a least one; ours is never below f32. */
    if (attr_float_type(op, "softmax_precision", scores->type) == TYPE_F64)
        scores = convert_value(op, scores, TYPE_F64);
    stages[WEIGHTS] = attention_weights(op, scores, NULL);

    const int64_t shown = attr_size(op, "qk_matmul_output_mode", 0, PRODUCT);
    if (shown >= STAGES)
        op_refuse(op, "attribute 'qk_matmul_output_mode' must be from 0 to 3");
    op_set_output(op, 3, convert_value(op, stages[shown], query->type));
    struct value *y = attention_result(op, stages[WEIGHTS], value, query->type);
    return op_input(op, 0)->shape.rank == 3 ? merge_heads(op, y) : y;
}

/* Passes scores or weights through the graph in an attribute, which takes them as `type`. */
static struct value *modify(struct op *op, const char *attribute, struct value *x, enum dtype type)
{
    if (!attr_present(op, attribute))
        return x;
    struct datum *argument = tensor_datum(op->g->arena, convert_value(op, x, type));
    const struct datum *result = call_body(op, attr_graph(op, attribute, 1, 1), &argument)[0];
    struct value *y = result->kind == DATUM_TENSOR ? result->tensors.items[0] : NULL;
    if (!y || y->type != type || y->shape.rank != x->shape.rank)
        op_refuse(op, "the graph in '%s' must keep the type and shape of its input", attribute);
    for (int d = 0; d < x->shape.rank; d++)
        op_require_equal(op, y->shape.dims[d], x->shape.dims[d], "a modifier's sizes in and out");
    return convert_value(op, y, dtype_for_arithmetic(type));
}

static struct value *lower_flex_attention(struct graph *g, struct op *op)
{
    (void)g;
    struct value *query = op_expect_rank(op, 0, 4, 4);
    struct value *value = op_input_ranked(op, 2, 4);
    struct value *scores = attention_scores(op, query, op_input_ranked(op, 1, 4), read_scale(op));
    const enum dtype precision = attr_float_type(op, "softmax_precision", scores->type);
    scores = convert_value(op, scores, dtype_for_arithmetic(precision));
    struct value *weights = attention_weights(op, modify(op, "score_mod", scores, precision), NULL);
    return attention_result(op, modify(op, "prob_mod", weights, precision), value, query->type);
}

static struct value *lower_rotary_embedding(struct graph *g, struct op *op)
{
    struct value *x = read_heads(op, op_input(op, 0), 0, "num_heads");
    struct rotation rotation = {op_input_alike(op, 1), op_input_alike(op, 2),
                                attr_flag(op, "interleaved", false)};
    if (op_has_input(op, 3)) {
        op_expect_rank(op, 3, 2, 2);
        rotation = rotation_at(op, 1, op_input_of(op, 3, SIGNED), rotation.interleaved);
    } else {
        op_expect_rank(op, 1, 3, 3);
        op_expect_rank(op, 2, 3, 3);
    }
    const int64_t rotated = attr_size(op, "rotary_embedding_dim", 0, 0);
    op_require_equal(op, rotated ? expr_index(g, rotated) : x->shape.dims[FEATURE],
                     expr_scale(g, rotation.cos->shape.dims[2], 2),
                     "the rotated features and twice the tables' width");
    struct value *y = rotate(op, x, &rotation);
    return op_input(op, 0)->shape.rank == 3 ? merge_heads(op, y) : y;
}

const struct op_row attention_ops[] = {
    {"Attention", 23, 3, 6, FLOATS, lower_attention, 0},
    {"Attention", 24, 3, 7, FLOATS, lower_attention, 0},
    {"RotaryEmbedding", 23, 3, 4, FLOATS, lower_rotary_embedding, 0},
    {"ai.onnx.preview.FlexAttention", 1, 3, 3, FLOATS, lower_flex_attention, 0},
    {0},
};
