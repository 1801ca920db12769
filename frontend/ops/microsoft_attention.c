/* ONNX Runtime's spellings of attention and rotary embedding. */
#include "frontend/ops/common/attention.h"
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/quantisation.h"
#include "frontend/ops/common/selection.h"

enum part {
    QUERIES,
    KEYS,
    VALUES,
    PARTS
};

static expr read_count(struct op *op, const char *name)
{
    return expr_index(op->g, attr_size(op, name, 1, 0));
}

/* Cuts the last dimension into the three parts. */
static void take_parts(struct op *op, struct value *x, const expr *widths, struct value **parts)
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

/* A mask of rank 1 holds each batch entry's end, and perhaps after those each one's start. */
static expr within_bounds(struct op *op, const struct nest *map, struct value *mask)
{
    struct graph *g = op->g;
    const expr batch = map->shape.dims[BATCH];
    const expr has_starts = expr_equal(g, mask->shape.dims[0], expr_scale(g, batch, 2));
    op_require(op, expr_or(g, has_starts, expr_equal(g, mask->shape.dims[0], batch)),
               "a mask of rank 1 must have one or two entries for each batch entry");
    const expr key = expr_cast(g, mask->type, map->at[KEY]);
    const expr second = expr_add(g, batch, map->at[BATCH]);
    const expr start = zero_unless(g, has_starts, expr_load(g, mask, &second));
    return expr_and(g, expr_less_equal(g, start, key),
                    expr_less(g, key, expr_load(g, mask, map->at)));
}

static expr mask_allows(struct op *op, const struct nest *map, int input)
{
    struct graph *g = op->g;
    struct value *mask = op_input_of(op, input, 1U << TYPE_I32);
    op_expect_rank(op, input, 1, 3);
    if (mask->shape.rank == 1)
        return within_bounds(op, map, mask);
    const int rows = mask->shape.rank == 3 ? QUERY : KEY;
    const expr *dims = map->shape.dims;
    const struct shape covered = {mask->shape.rank, {dims[BATCH], dims[rows], dims[KEY]}};
    const expr at[] = {map->at[BATCH], map->at[rows], map->at[KEY]};
    return at_least(g, broadcast_load(op, mask, &covered, at), 1);
}

/* What Attention and MultiHeadAttention share: input 5 is a bias for the scores, and a masked key
 * only loses a finite amount. */
static struct value *attend(struct op *op, struct value *const *parts, expr past, int mask,
                            bool causal)
{
    struct graph *g = op->g;
    const float penalty = attr_float(op, "mask_filter_value", -10000);
    struct value *scores =
        attention_scores(op, parts[QUERIES], parts[KEYS], attr_float(op, "scale", 0));
    if (op_has_input(op, 5))
        scores = bias_scores(op, scores, op_input_alike(op, 5));
    if (op_has_input(op, mask)) {
        const struct nest map = nest_begin(op, NODE_MAP, &scores->shape);
        const expr score = expr_load(g, scores, map.at);
        const expr allowed = mask_allows(op, &map, mask);
        scores = nest_store(g, &map, expr_select(g, allowed, score, plus(g, score, penalty)));
    }
    if (causal)
        scores = hide_future(op, scores, past);
    struct value *weights = attention_weights(op, scores, NULL);
    return merge_heads(op, attention_result(op, weights, parts[VALUES], parts[VALUES]->type));
}

static void read_widths(struct op *op, expr total, expr *widths)
{
    struct graph *g = op->g;
    const struct ints given = attr_ints(op, "qkv_hidden_sizes");
    if (given.count != 0 && given.count != PARTS)
        op_refuse(op, "attribute 'qkv_hidden_sizes' must have 3 entries");
    for (int p = 0; p < PARTS; p++) {
        if (given.count && (given.items[p] < 1 || given.items[p] > INT32_MAX))
            op_refuse(op, "attribute 'qkv_hidden_sizes' has an invalid entry");
        widths[p] = given.count ? expr_index(g, given.items[p])
                                : expr_floor_div(g, total, expr_index(g, PARTS));
    }
}

/* Attention's past and present hold the keys and then the values along a first dimension of 2. */
static struct value *half_of_past(struct op *op, int half)
{
    struct graph *g = op->g;
    struct value *past = op_input_alike(op, 4);
    op_expect_rank(op, 4, 5, 5);
    op_require(op, equals(g, past->shape.dims[0], 2), "the past's first dimension must be 2");
    return take_slice(op, past, 0, expr_index(g, half));
}

static struct value *stack_present(struct op *op, struct value *key, struct value *value)
{
    struct value *halves[] = {add_dimension(op, key, 0), NULL};
    halves[1] = add_dimension(op, value, 0);
    return concat_values(op, halves, 2, 0);
}

/* `packed` is the product of the input and the weights. */
static struct value *attend_to_product(struct op *op, struct value *packed)
{
    struct graph *g = op->g;
    attr_only(op, "past_present_share_buffer", 0);
    attr_only(op, "do_rotary", 0);
    attr_only(op, "rotary_embedding_dim", 0);
    if (op_has_input(op, 2))
        packed = delegate_plain(
            op, "Add", packed,
            op_input_shaped(op, 2, FLOATS, &(struct shape){1, {packed->shape.dims[2]}}));
    expr widths[PARTS];
    struct value *parts[PARTS];
    read_widths(op, packed->shape.dims[2], widths);
    take_parts(op, packed, widths, parts);
    for (int p = 0; p < PARTS; p++) {
        parts[p] = split_heads(op, parts[p], read_count(op, "num_heads"));
        if (p != QUERIES && op_has_input(op, 4))
            parts[p] = append_tokens(op, half_of_past(op, p - KEYS), parts[p]);
    }
    if (op_wants_output(op, 1))
        op_set_output(op, 1, stack_present(op, parts[KEYS], parts[VALUES]));
    const expr past = expr_sub(g, parts[KEYS]->shape.dims[TOKEN], packed->shape.dims[1]);
    return attend(op, parts, past, 3, attr_flag(op, "unidirectional", false));
}

static struct value *lower_attention(struct graph *g, struct op *op)
{
    (void)g;
    op_expect_rank(op, 0, 3, 3);
    op_expect_rank(op, 1, 2, 2);
    op_forbid_input(op, 6, "the length of a past that shares the present's buffer");
    return attend_to_product(op, delegate_plain(op, "MatMul", op_input(op, 0), op_input(op, 1)));
}

static struct value *lower_quantised_attention(struct graph *g, struct op *op)
{
    (void)g;
    op_expect_rank(op, 0, 3, 3);
    op_expect_rank(op, 1, 2, 2);
    const struct quantised x = op_quantised(op, 0, 3, 6);
    const struct quantised weights = op_quantised(op, 1, 4, 7);
    struct value *operands[] = {x.stored, weights.stored, x.zero, weights.zero};
    const struct quantised sums = {
        .stored = lower_as(op, "MatMulInteger", NEWEST_OPSET, operands, COUNT_OF(operands)),
        .scale = delegate_plain(op, "Mul", x.scale, weights.scale)};
    struct value *packed = convert_value(op, dequantise(op, &sums), x.scale->type);
    /* From here on, the inputs stand where Attention has them. */
    op->inputs[0] = packed;
    op->inputs[3] = op_has_input(op, 5) ? op_input(op, 5) : NULL;
    op->inputs[4] = op_has_input(op, 8) ? op_input(op, 8) : NULL;
    op->input_count = 5;
    return attend_to_product(op, packed);
}

/* Keys and values of rank 4 are a cache, which has its biases already. */
static void read_multi_head(struct op *op, struct value **parts)
{
    struct graph *g = op->g;
    const expr heads = read_count(op, "num_heads");
    expr widths[PARTS];
    for (int p = 0; p < PARTS; p++) {
        parts[p] = op_input_alike(op, p);
        op_expect_rank(op, p, 3, p == QUERIES ? 3 : 4);
        const expr *dims = parts[p]->shape.dims;
        widths[p] = parts[p]->shape.rank == 3 ? dims[2] : expr_mul(g, heads, dims[FEATURE]);
    }
    struct value *biases[PARTS] = {NULL};
    if (op_has_input(op, 3)) {
        op_expect_rank(op, 3, 1, 1);
        take_parts(op, op_input_alike(op, 3), widths, biases);
    }
    for (int p = 0; p < PARTS; p++) {
        if (parts[p]->shape.rank == 3)
            parts[p] = split_heads(
                op, biases[p] ? delegate_plain(op, "Add", parts[p], biases[p]) : parts[p], heads);
        op_require_equal(op, parts[p]->shape.dims[HEAD], heads, "the numbers of heads");
    }
}

static struct value *lower_multi_head(struct graph *g, struct op *op)
{
    if (!op_has_input(op, KEYS) || !op_has_input(op, VALUES))
        op_refuse(op, "packed keys and values are not supported; optimise the model for the CPU");
    op_forbid_input(op, 8, "the length of a past that shares the present's buffer");
    op_forbid_input(op, 9, "a cache indirection for beam search");
    struct value *parts[PARTS];
    read_multi_head(op, parts);
    const bool has_past = op_has_input(op, 6) || op_has_input(op, 7);
    for (int p = KEYS; p < PARTS; p++) {
        if (has_past)
            parts[p] = append_tokens(op, op_input(op, 6 + p - KEYS), parts[p]);
        op_set_output(op, p, parts[p]);
    }
    const expr queries = parts[QUERIES]->shape.dims[TOKEN];
    const expr past = expr_sub(g, parts[KEYS]->shape.dims[TOKEN], queries);
    const bool causal = attr_flag(op, "unidirectional", false);
    if (causal)
        op_require(
            op,
            expr_or(g, equals(g, queries, 1),
                    expr_equal(g, past,
                               has_past ? op_input(op, 6)->shape.dims[TOKEN] : expr_index(g, 0))),
            "unidirectional attention needs one query, or one for each new key");
    return attend(op, parts, past, 4, causal);
}

/* [batch, token] positions that count up from `starts`, which is stretched over the batch. */
static struct value *count_positions(struct op *op, const struct value *x, struct value *starts)
{
    struct graph *g = op->g;
    const struct shape batch = shape_between(&x->shape, 0, 1);
    const struct nest map =
        nest_begin(op, NODE_MAP, &(struct shape){2, {batch.dims[0], x->shape.dims[TOKEN]}});
    const expr start = broadcast_load(op, starts, &batch, map.at);
    return nest_store(g, &map, expr_add(g, start, expr_cast(g, start->type, map.at[1])));
}

/* Where GroupQueryAttention's tokens lie in its cache, which may have room to spare. */
struct cache {
    expr length;          /* of the present */
    struct value *starts; /* for each batch entry, the place of its first new token */
    struct value *lasts;  /* and of its last one that is no padding */
};

/* A call whose tokens are all that there are is a prompt, which is padded at its end. */
static struct cache read_cache(struct op *op, const struct value *query)
{
    struct graph *g = op->g;
    const expr total = op_index(op, 6);
    const expr fresh = query->shape.dims[TOKEN];
    expr room = expr_index(g, 0);
    if (op_has_input(op, 3) || op_has_input(op, 4)) {
        op_expect_rank(op, 3, 4, 4);
        room = op_input(op, 3)->shape.dims[TOKEN];
    }
    op_require(op, expr_within(g, expr_sub(g, total, fresh), expr_offset(g, room, 1)),
               "the total length must cover the new tokens, and no more than the past besides");
    struct cache cache = {.length = expr_max(g, total, room)};
    const struct shape batch = shape_between(&query->shape, 0, 1);
    struct value *lengths = op_input_of(op, 5, SIGNED);
    op_require_equal(op, shape_size(g, &lengths->shape), batch.dims[0],
                     "the numbers of lengths and batch entries");
    cache.lasts = reshape_value(op, lengths, &batch);
    const struct nest map = nest_begin(op, NODE_MAP, &batch);
    const expr last = expr_cast(g, TYPE_INDEX, expr_load(g, cache.lasts, map.at));
    const expr before =
        zero_unless(g, expr_less(g, fresh, total), expr_sub(g, expr_offset(g, last, 1), fresh));
    const expr limit = expr_offset(g, expr_sub(g, total, fresh), 1);
    const expr start = op_checked_index(op, before, limit, "seqlens_k does not fit the cache");
    cache.starts = nest_store(g, &map, expr_cast(g, TYPE_I32, start));
    return cache;
}

/* The past's real tokens, the new ones, and zeros. */
static struct value *update_cache(struct op *op, const struct cache *cache, int input,
                                  struct value *fresh)
{
    struct graph *g = op->g;
    struct shape shape = fresh->shape;
    shape.dims[TOKEN] = cache->length;
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    const expr start = expr_cast(g, TYPE_INDEX, expr_load(g, cache->starts, map.at));
    struct nest later = map;
    later.at[TOKEN] = expr_sub(g, map.at[TOKEN], start);
    expr element = zero_unless(g, expr_within(g, later.at[TOKEN], fresh->shape.dims[TOKEN]),
                               expr_load(g, fresh, later.at));
    if (op_has_input(op, 3)) {
        shape.dims[TOKEN] = op_input(op, 3)->shape.dims[TOKEN];
        struct value *past = op_input_shaped(op, input, 1U << fresh->type, &shape);
        element =
            expr_select(g, expr_less(g, map.at[TOKEN], start), expr_load(g, past, map.at), element);
    }
    return nest_store(g, &map, element);
}

static struct value *hide_outside_window(struct op *op, const struct cache *cache,
                                         struct value *scores)
{
    struct graph *g = op->g;
    const struct nest map = nest_begin(op, NODE_MAP, &scores->shape);
    const expr key = expr_cast(g, TYPE_I32, map.at[KEY]);
    const expr own =
        expr_add(g, expr_load(g, cache->starts, map.at), expr_cast(g, TYPE_I32, map.at[QUERY]));
    const expr last = expr_cast(g, TYPE_I32, expr_load(g, cache->lasts, map.at));
    expr visible = expr_less_equal(g, key, expr_min(g, own, last));
    const int64_t window = attr_size(op, "local_window_size", -1, -1);
    if (window >= 0)
        visible = expr_and(g, visible, expr_less(g, plus(g, own, (double)-window), key));
    return hide_scores(g, &map, scores, visible);
}

static void read_grouped(struct op *op, struct value **parts)
{
    struct graph *g = op->g;
    const expr shared = read_count(op, "kv_num_heads");
    const expr heads[] = {read_count(op, "num_heads"), shared, shared};
    op_expect_rank(op, 0, 3, 3);
    if (op_has_input(op, KEYS) || op_has_input(op, VALUES)) {
        for (int p = 0; p < PARTS; p++) {
            op_expect_rank(op, p, 3, 3);
            parts[p] = op_input_alike(op, p);
            op_require_equal(op, parts[p]->shape.dims[1], parts[QUERIES]->shape.dims[1],
                             "the numbers of new queries, keys and values");
        }
    } else {
        const expr all = expr_add(g, heads[QUERIES], expr_scale(g, shared, 2));
        const expr size = expr_floor_div(g, op_input(op, 0)->shape.dims[2], all);
        const expr width = expr_mul(g, shared, size);
        take_parts(op, op_input(op, 0), (expr[]){expr_mul(g, heads[QUERIES], size), width, width},
                   parts);
    }
    for (int p = 0; p < PARTS; p++)
        parts[p] = split_heads(op, parts[p], heads[p]);
}

static void rotate_grouped(struct op *op, const struct cache *cache, struct value **parts)
{
    const bool interleaved = attr_flag(op, "rotary_interleaved", false);
    if (!attr_flag(op, "do_rotary", false))
        return;
    if (op_has_input(op, 9))
        op_expect_rank(op, 9, 2, 2);
    struct value *positions = op_has_input(op, 9)
                                  ? op_input_of(op, 9, SIGNED)
                                  : count_positions(op, parts[QUERIES], cache->starts);
    const struct rotation rotation = rotation_at(op, 7, positions, interleaved);
    parts[QUERIES] = rotate(op, parts[QUERIES], &rotation);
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
    (void)g;
    for (int i = 12; i < op->input_count; i++)
        op_forbid_input(op, i, "for a quantised cache, normalised heads or ragged queries");
    attr_only(op, "causal", 1);
    attr_only(op, "qk_output", 0);
    attr_only(op, "sliding_window_cache", 0);
    attr_choice(op, "k_quant_type", "NONE");
    attr_choice(op, "v_quant_type", "NONE");
    struct value *parts[PARTS];
    read_grouped(op, parts);
    const struct cache cache = read_cache(op, parts[QUERIES]);
    rotate_grouped(op, &cache, parts);
    for (int p = KEYS; p < PARTS; p++) {
        parts[p] = update_cache(op, &cache, 3 + p - KEYS, parts[p]);
        op_set_output(op, p, parts[p]);
    }
    struct value *scores = cap_scores(
        op, attention_scores(op, parts[QUERIES], parts[KEYS], attr_float(op, "scale", 0)));
    if (op_has_input(op, 10))
        scores = bias_scores(op, scores, op_input_alike(op, 10));
    scores = hide_outside_window(op, &cache, scores);
    struct value *weights = attention_weights(op, scores, read_sinks(op, scores));
    return merge_heads(op, attention_result(op, weights, parts[VALUES], parts[VALUES]->type));
}

/* Positions of rank 0 or 1 are one number: that of the first token. */
static struct value *lower_rotary_embedding(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *positions = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 0, 3, 4);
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
                        heads || part ? read_count(op, "num_heads")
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

static const struct op_row rows[] = {
    {"Attention", 1, 2, 7, FLOATS, lower_attention, 0},
    {"GroupQueryAttention", 1, 1, 17, FLOATS, lower_grouped, 0},
    {"MultiHeadAttention", 1, 1, 10, FLOATS, lower_multi_head, 0},
    {"QAttention", 1, 5, 9, BYTES, lower_quantised_attention, 0},
    {"RotaryEmbedding", 1, 4, 4, FLOATS, lower_rotary_embedding, 0},
};

const struct op_family microsoft_attention_ops = {"com.microsoft", rows, COUNT_OF(rows)};
