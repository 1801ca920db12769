/* ONNX Runtime's GroupQueryAttention, and the rotary embedding that it may apply itself. */
#include "frontend/ops/common/attention.h"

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

/* Where GroupQueryAttention's tokens lie in its cache, which may have room to spare. */
struct cache {
    expr length;          /* of the present */
    expr total;           /* the most tokens that a batch entry has, with the new ones */
    expr reused;          /* the queries whose keys the past holds already: none, or all */
    struct value *starts; /* for each batch entry, the place of its first new token */
    struct value *lasts;  /* and of its last one that is no padding */
};

/* A call whose tokens are all that there are is a prompt, which is padded at its end. */
static struct cache read_cache(struct op *op, struct value *const *parts)
{
    struct graph *g = op->g;
    const struct value *query = parts[QUERIES];
    const expr keys = parts[KEYS]->shape.dims[TOKEN];
    const expr total = op_index(op, 6);
    const expr fresh = query->shape.dims[TOKEN];
    expr room = expr_index(g, 0);
    if (op_has_input(op, 3) || op_has_input(op, 4))
        room = op_expect_rank(op, 3, 4, 4)->shape.dims[TOKEN];
    op_require(op, expr_or(g, expr_equal(g, keys, fresh), equals(g, keys, 0)),
               "there must be one new key for each query, or none at all");
    const expr reused = expr_sub(g, fresh, keys);
    op_require(
        op, expr_within(g, expr_sub(g, total, fresh), expr_offset(g, expr_sub(g, room, reused), 1)),
        "the total length must cover the new tokens, and no more than the past besides");
    struct cache cache = {.length = expr_max(g, total, room), .total = total, .reused = reused};
    const struct shape batch = shape_between(&query->shape, 0, 1);
    struct value *lengths = op_input_of(op, 5, SIGNED);
    op_require_equal(op, shape_size(g, &lengths->shape), batch.dims[0],
                     "the numbers of lengths and batch entries");
    cache.lasts = reshape_value(op, lengths, &batch);
    const struct nest map = map_begin(op, &batch);
    const expr last = load_place(g, cache.lasts, map.at);
    const expr before =
        zero_unless(g, expr_less(g, fresh, total), expr_sub(g, expr_offset(g, last, 1), fresh));
    const expr limit = expr_offset(g, expr_sub(g, total, fresh), 1);
    const expr start = op_checked_index(op, before, limit, "seqlens_k does not fit the cache");
    cache.starts = nest_store_as(g, &map, TYPE_I32, start);
    return cache;
}

/* The past's real tokens, the new ones, and zeros. */
static struct value *update_cache(struct op *op, const struct cache *cache, int input,
                                  struct value *fresh)
{
    struct graph *g = op->g;
    const struct nest map = map_resized(op, fresh, TOKEN, cache->length);
    const expr start = expr_add(g, load_place(g, cache->starts, map.at), cache->reused);
    const expr token = expr_sub(g, map.at[TOKEN], start);
    expr element = zero_unless(g, expr_within(g, token, fresh->shape.dims[TOKEN]),
                               load_along(g, fresh, &map, TOKEN, token));
    if (op_has_input(op, 3)) {
        struct shape shape = map.shape;
        shape.dims[TOKEN] = op_input(op, 3)->shape.dims[TOKEN];
        struct value *past = op_input_shaped(op, input, 1U << fresh->type, &shape);
        element =
            expr_select(g, expr_less(g, map.at[TOKEN], start), expr_load(g, past, map.at), element);
    }
    return nest_store(g, &map, element);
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

/* The bias covers the tokens, which may be fewer than the cache has room for. */
static struct value *widen_bias(struct op *op, const struct cache *cache)
{
    struct graph *g = op->g;
    struct value *bias = op_input_ranked(op, 10, 4);
    const expr width = bias->shape.dims[KEY];
    if (expr_is(width, 1))
        return bias;
    op_require(op, expr_less_equal(g, cache->total, width), "the bias must cover the total length");
    return pad_with_zeros(op, bias, KEY, cache->length);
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
    struct value *given = op_input_of(op, 9, SIGNED);
    op_expect_rank(op, 9, 2, 2);
    const struct shape shape = {2, {query->shape.dims[BATCH], query->shape.dims[TOKEN]}};
    const struct nest map = map_begin(op, &shape);
    const expr zero = expr_index(g, 0);
    const expr first = broadcast_load(op, given, &shape, (expr[]){zero, zero});
    return nest_store(g, &map,
                      expr_select(g, expr_less(g, shape.dims[1], cache->total),
                                  broadcast_load(op, given, &shape, map.at),
                                  expr_add(g, first, expr_cast(g, first->type, map.at[1]))));
}

static void rotate_grouped(struct op *op, const struct cache *cache, struct value **parts)
{
    const bool interleaved = attr_flag(op, "rotary_interleaved", false);
    if (!attr_flag(op, "do_rotary", false))
        return;
    struct value *positions = op_has_input(op, 9)
                                  ? read_positions(op, cache, parts[QUERIES])
                                  : count_positions(op, parts[QUERIES], cache->starts);
    struct rotation rotation = rotation_at(op, 7, positions, interleaved);
    parts[QUERIES] = rotate(op, parts[QUERIES], &rotation);
    if (!expr_is(cache->reused, 0)) {
        const expr keys = parts[KEYS]->shape.dims[TOKEN];
        rotation = rotation_at(op, 7, take_range(op, positions, 1, expr_index(op->g, 0), keys),
                               interleaved);
    }
    parts[KEYS] = rotate(op, parts[KEYS], &rotation);
}

/* A smooth softmax has a sink of 0. */
static struct value *read_sinks(struct op *op, const struct value *scores)
{
    const struct shape heads = shape_between(&scores->shape, HEAD, HEAD + 1);
    const bool smooth = attr_int(op, "smooth_softmax", 0) == 1;
    if (op_has_input(op, 11))
        return op_input_shaped(op, 11, FLOATS, &heads);
    return smooth ? zeros_of(op, scores->type, &heads) : NULL;
}

static struct value *lower_grouped(struct graph *g, struct op *op)
{
    for (int i = 12; i < op->input_count; i++)
        op_forbid_input(op, i, "for a quantised cache, normalised heads or ragged queries");
    /* These describe the inputs that were just refused. */
    attr_ignore(op, "kv_cache_bit_width");
    attr_ignore(op, "qk_norm_epsilon");
    attr_ignore(op, "q_norm_epsilon");
    attr_ignore(op, "k_norm_epsilon");
    attr_only(op, "sliding_window_cache", 0);
    attr_choice(op, "k_quant_type", "NONE");
    attr_choice(op, "v_quant_type", "NONE");
    struct value *parts[PARTS];
    read_grouped(op, parts);
    const struct cache cache = read_cache(op, parts);
    rotate_grouped(op, &cache, parts);
    for (int p = KEYS; p < PARTS; p++) {
        parts[p] = update_cache(op, &cache, 3 + p - KEYS, parts[p]);
        op_set_output(op, p, parts[p]);
    }
    struct value *scores = cap_scores(
        op, attention_scores(op, parts[QUERIES], parts[KEYS], attr_float(op, "scale", 0)));
    if (op_has_input(op, 10))
        scores = bias_scores(op, scores, widen_bias(op, &cache));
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
    {"com.microsoft.GroupQueryAttention", 1, 1, 17, FLOATS, lower_grouped, 0},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, FLOATS, lower_rotary_embedding, 0},
    {0},
};
