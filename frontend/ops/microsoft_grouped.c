/* ONNX Runtime's GroupQueryAttention, and the rotary embedding that it may apply itself. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/grouped_cache.h"

/* [batch, token] positions that count up from `starts`, which is stretched over the batch. */
static struct value *count_positions(struct op *op, const struct value *x, struct value *starts)
{
    struct graph *g = op->g;
    const struct shape batch = shape_between(&x->shape, 0, 1);
    const struct nest map =
        map_begin(op, &(struct shape){2, {batch.dims[0], x->shape.dims[TOKEN]}});
    const expr start = broadcast_load(op, starts, &batch, map.at);
    return nest_store(g, &map, expr_add(g, start, expr_cast(g, start->type, map.at[1])));
}

static expr is_visible(struct op *op, const struct cache *cache, const expr *at)
{
    struct graph *g = op->g;
    const expr key = expr_cast(g, TYPE_I32, at[KEY]);
    const expr own =
        expr_add(g, expr_load(g, cache->starts, at), expr_cast(g, TYPE_I32, at[QUERY]));
    const expr last = expr_cast(g, TYPE_I32, expr_load(g, cache->lasts, at));
    expr visible =
        expr_less_equal(g, key, attr_flag(op, "causal", true) ? expr_min(g, own, last) : last);
    const int64_t window = attr_size(op, "local_window_size", -1, -1);
    if (window >= 0)
        visible = expr_and(g, visible, expr_less(g, plus(g, own, (double)-window), key));
    return visible;
}

/* The bias has a column for each position, and those may be more or fewer than the rows. */
static struct value *align_bias(struct op *op, const struct cache *cache)
{
    struct graph *g = op->g;
    struct value *bias = op_input_ranked(op, BIAS, 4);
    const expr width = bias->shape.dims[KEY];
    if (expr_is(width, 1))
        return bias;
    op_require(op, expr_less_equal(g, cache->total, width), "the bias must cover the total length");
    if (!cache->window)
        return pad_with_zeros(op, bias, KEY, cache->length);
    struct shape given = bias->shape;
    given.dims[BATCH] = cache->starts->shape.dims[BATCH];
    struct shape shape = given;
    shape.dims[KEY] = cache->length;
    const struct nest map = map_begin(op, &shape);
    const expr evicted =
        expr_sub(g, load_place(g, cache->positions, map.at), load_place(g, cache->starts, map.at));
    const expr column = expr_add(g, map.at[KEY], evicted);
    const expr at[] = {map.at[BATCH], map.at[HEAD], map.at[QUERY], column};
    return nest_store(
        g, &map,
        zero_unless(g, expr_within(g, column, width), broadcast_load(op, bias, &given, at)));
}

/* Output 3 is the scores before or after the softmax, with 0 for a hidden key. */
static void show_scores(struct op *op, const struct cache *cache, struct value *scores,
                        struct value *weights)
{
    struct graph *g = op->g;
    const int64_t stage = attr_size(op, "qk_output", 0, 0);
    if (stage > 2)
        op_refuse(op, "attribute 'qk_output' must be from 0 to 2");
    if (stage == 0 || !op_wants_output(op, 3))
        return;
    if (cache->window)
        op_refuse(op, "the scores cannot be an output with 'sliding_window_cache'");
    const struct nest map = map_resized(op, scores, KEY, cache->total);
    const expr shown = zero_unless(g, is_visible(op, cache, map.at),
                                   expr_load(g, stage == 1 ? scores : weights, map.at));
    op_set_output(op, 3, nest_store_as(g, &map, op_input(op, 0)->type, shown));
}

static void read_grouped(struct op *op, struct value **parts)
{
    struct graph *g = op->g;
    const expr shared = attr_count(op, "kv_num_heads");
    const expr heads[] = {attr_count(op, "num_heads"), shared, shared};
    struct value *packed = op_expect_rank(op, 0, 3, 3);
    if (op_has_input(op, KEYS) || op_has_input(op, VALUES)) {
        for (int p = 0; p < PARTS; p++)
            parts[p] = op_input_ranked(op, p, 3);
        op_require_equal(op, parts[KEYS]->shape.dims[1], parts[VALUES]->shape.dims[1],
                         "the numbers of new keys and values");
    } else {
        const expr all = expr_add(g, heads[QUERIES], expr_scale(g, shared, 2));
        const expr size = expr_floor_div(g, packed->shape.dims[2], all);
        const expr width = expr_mul(g, shared, size);
        take_parts(op, packed, (expr[]){expr_mul(g, heads[QUERIES], size), width, width}, parts);
    }
    for (int p = 0; p < PARTS; p++)
        parts[p] = split_heads(op, parts[p], heads[p]);
}

/* In a prompt, all batch entries count up from the very first of the given positions. */
static struct value *read_positions(struct op *op, const struct cache *cache,
                                    const struct value *query)
{
    struct graph *g = op->g;
    struct value *given = op_input_of(op, POSITIONS, SIGNED);
    op_expect_rank(op, POSITIONS, 2, 2);
    const struct shape shape = {2, {query->shape.dims[BATCH], query->shape.dims[TOKEN]}};
    const struct nest map = map_begin(op, &shape);
    const expr zero = expr_index(g, 0);
    const expr is_later = op_has_input(op, QUERY_COUNTS)
                              ? expr_bool(g, true)
                              : expr_less(g, shape.dims[1], cache->total);
    const expr first = broadcast_load(op, given, &shape, (expr[]){zero, zero});
    return nest_store(g, &map,
                      expr_select(g, is_later, broadcast_load(op, given, &shape, map.at),
                                  expr_add(g, first, expr_cast(g, first->type, map.at[1]))));
}

static void rotate_grouped(struct op *op, const struct cache *cache, struct value **parts)
{
    const bool interleaved = attr_flag(op, "rotary_interleaved", false);
    if (!attr_flag(op, "do_rotary", false))
        return;
    struct value *positions = op_has_input(op, POSITIONS)
                                  ? read_positions(op, cache, parts[QUERIES])
                                  : count_positions(op, parts[QUERIES], cache->positions);
    struct rotation rotation = rotation_at(op, TABLES, positions, interleaved);
    parts[QUERIES] = rotate(op, parts[QUERIES], &rotation);
    if (!expr_is(cache->reused, 0)) {
        const expr keys = parts[KEYS]->shape.dims[TOKEN];
        rotation = rotation_at(op, TABLES, take_range(op, positions, 1, expr_index(op->g, 0), keys),
                               interleaved);
    }
    parts[KEYS] = rotate(op, parts[KEYS], &rotation);
}

/* Each head of the queries and of the keys, by its root mean square. */
static void normalise_heads(struct op *op, struct value **parts)
{
    static const char *const epsilons[] = {"q_norm_epsilon", "k_norm_epsilon"};
    const float shared = attr_float(op, "qk_norm_epsilon", 1e-6F);
    for (int p = QUERIES; p <= KEYS; p++) {
        const struct setting epsilon = {"epsilon", .number = attr_float(op, epsilons[p], shared)};
        if (!op_has_input(op, NORMS) && !op_has_input(op, NORMS + 1))
            continue;
        const struct shape head = shape_between(&parts[p]->shape, FEATURE, FEATURE + 1);
        struct value *gains = op_input_shaped(op, NORMS + p, 1U << parts[p]->type, &head);
        parts[p] = delegate(op, (struct delegation){.name = "RMSNormalization",
                                                    .inputs = {parts[p], gains},
                                                    .settings = {epsilon}});
    }
}

/* A smooth softmax has a sink of 0. */
static struct value *read_sinks(struct op *op, const struct value *scores)
{
    const struct shape heads = shape_between(&scores->shape, HEAD, HEAD + 1);
    const bool smooth = attr_int(op, "smooth_softmax", 0) == 1;
    if (op_has_input(op, SINKS))
        return op_input_shaped(op, SINKS, FLOATS, &heads);
    return smooth ? zeros_of(op, scores->type, &heads) : NULL;
}

static struct value *lower_grouped(struct graph *g, struct op *op)
{
    struct value *parts[PARTS];
    read_grouped(op, parts);
    const struct cache cache = read_cache(op, parts);
    normalise_heads(op, parts);
    rotate_grouped(op, &cache, parts);
    update_cache(op, &cache, parts);
    struct value *scores = cap_scores(
        op, attention_scores(op, parts[QUERIES], parts[KEYS], attr_float(op, "scale", 0)));
    if (op_has_input(op, BIAS))
        scores = bias_scores(op, scores, align_bias(op, &cache));
    const struct nest map = map_begin(op, &scores->shape);
    scores = hide_scores(g, &map, scores, is_visible(op, &cache, map.at));
    struct value *weights = attention_weights(op, scores, read_sinks(op, scores));
    show_scores(op, &cache, scores, weights);
    return merge_heads(op, attention_result(op, weights, parts[VALUES], parts[VALUES]->type));
}

/* Positions of rank 0 or 1 are one number: that of the first token. */
static struct value *lower_rotary_embedding(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 3, 4);
    struct value *positions = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 1, 0, 2);
    op_expect_rank(op, 2, 2, 2);
    attr_only(op, "is_packed_batching", 0);
    if (attr_float(op, "scale", 1) != 1)
        op_refuse(op, "attribute 'scale' is supported only as 1; scale the tables instead");
    const int64_t heads = attr_size(op, "num_heads", 0, 0);
    const int64_t part = attr_size(op, "rotary_embedding_dim", 0, 0);
    const expr rotated = expr_scale(g, op_input(op, 2)->shape.dims[1], 2);
    op_require(op, at_least(g, rotated, 1), "the tables of cosines and sines are empty");
    if (x->shape.rank == 3)
        x = split_heads(op, x,
                        heads || part ? attr_count(op, "num_heads")
                                      : expr_floor_div(g, x->shape.dims[2], rotated));
    op_require_equal(op, part ? expr_index(g, part) : x->shape.dims[FEATURE], rotated,
                     "the rotated features and twice the tables' width");
    if (positions->shape.rank < 2) {
        op_require(op, equals(g, shape_size(g, &positions->shape), 1),
                   "positions of rank 1 must have exactly one element");
        positions = count_positions(op, x, positions);
    }
    const struct rotation rotation =
        rotation_at(op, 2, positions, attr_flag(op, "interleaved", false));
    struct value *y = rotate(op, x, &rotation);
    return op_input(op, 0)->shape.rank == 3 ? merge_heads(op, y) : y;
}

const struct op_row microsoft_grouped_ops[] = {
    {"com.microsoft.GroupQueryAttention", 1, 1, INPUTS, FLOATS, lower_grouped, 0},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, FLOATS, lower_rotary_embedding, 0},
    {0},
};
