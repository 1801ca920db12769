/* ONNX Runtime's GroupQueryAttention, and the rotary embedding that it may apply itself. */
#include "frontend/ops/common/attention.h"
#include "frontend/ops/common/delegate.h"

#include <string.h>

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

/* GroupQueryAttention's inputs, after the queries, keys and values. Most come in pairs. */
enum {
    PAST = PARTS,
    LASTS = 5,
    TOTAL,
    TABLES,
    POSITIONS = 9,
    BIAS,
    SINKS,
    CACHE_SCALES,
    NORMS = 14,
    QUERY_COUNTS = 16,
    INPUTS
};

/* Where the tokens lie among the keys that the queries meet, which may have room to spare. A
 * token's row there is its position in the sequence, less the tokens that have been evicted. */
struct cache {
    expr room;               /* the past's rows */
    expr length;             /* the rows that the queries meet */
    expr total;              /* the most tokens that a batch entry has, with the new ones */
    expr reused;             /* the queries whose keys the past holds already: none, or all */
    expr window;             /* of a cache that evicts; else NULL */
    struct value *positions; /* for each batch entry, the position of its first new token, */
    struct value *starts;    /* that token's row, */
    struct value *lasts;     /* and the row of its last one that is no padding */
    struct value *dropped;   /* the rows that this call evicts; NULL without a window */
};

static struct value *read_per_entry(struct op *op, int input, const struct shape *batch)
{
    struct value *numbers = op_input_of(op, input, SIGNED);
    op_require_equal(op, shape_size(op->g, &numbers->shape), batch->dims[0],
                     "the numbers of lengths and batch entries");
    return reshape_value(op, numbers, batch);
}

/* Without counts of the queries, a call whose tokens are all that there are is a prompt, which is
 * padded at its end. */
static struct value *count_earlier_tokens(struct op *op, const struct cache *cache, expr fresh)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &cache->lasts->shape);
    const expr after = expr_offset(g, load_place(g, cache->lasts, map.at), 1);
    expr before = zero_unless(g, expr_less(g, fresh, cache->total), expr_sub(g, after, fresh));
    expr most = expr_sub(g, cache->total, fresh);
    if (op_has_input(op, QUERY_COUNTS)) {
        const expr count = expr_load(g, read_per_entry(op, QUERY_COUNTS, &map.shape), map.at);
        before = expr_sub(g, after,
                          op_checked_index(op, count, expr_offset(g, fresh, 1),
                                           "query_seqlens exceeds the number of queries"));
        most = cache->window ? cache->total
                             : expr_min(g, cache->room, expr_sub(g, cache->length, fresh));
    }
    return nest_store_as(
        g, &map, TYPE_I32,
        op_checked_index(op, before, expr_offset(g, most, 1), "seqlens_k does not fit the cache"));
}

/* How many of a sequence's first tokens a windowed cache has dropped. Whenever it would overflow,
 * it keeps only the window. One with less room than the window grows until it has that much. */
static expr count_evicted(struct graph *g, const struct cache *cache, expr tokens)
{
    const expr capacity = expr_max(g, cache->room, cache->window);
    const expr at_once =
        expr_offset(g, expr_max(g, expr_sub(g, cache->room, cache->window), expr_index(g, 0)), 1);
    const expr excess = expr_max(g, expr_sub(g, tokens, capacity), expr_index(g, 0));
    return expr_mul(g, expr_ceil_div(g, excess, at_once), at_once);
}

/* The queries meet what is left of the past, and then all the new tokens. */
static void skip_evicted(struct op *op, struct cache *cache, expr fresh)
{
    struct graph *g = op->g;
    op_require(op, equals(g, cache->reused, 0), "a windowed cache needs a new key for each query");
    const expr most =
        op_has_input(op, QUERY_COUNTS) ? cache->total : expr_sub(g, cache->total, fresh);
    const expr kept = expr_min(g, cache->room, expr_max(g, most, expr_index(g, 0)));
    cache->length = expr_add(g, kept, fresh);
    const struct nest map = map_begin(op, &cache->lasts->shape);
    const expr position = load_place(g, cache->positions, map.at);
    const expr evicted = count_evicted(g, cache, position);
    const expr start = op_checked_index(op, expr_sub(g, position, evicted), expr_offset(g, kept, 1),
                                        "the past lacks tokens that are in the window");
    const expr last = load_place(g, cache->lasts, map.at);
    const expr dropped = expr_sub(g, count_evicted(g, cache, expr_offset(g, last, 1)), evicted);
    cache->starts = nest_store_as(g, &map, TYPE_I32, start);
    cache->lasts = nest_store_as(g, &map, TYPE_I32, expr_sub(g, last, evicted));
    cache->dropped = nest_store_as(g, &map, TYPE_I32, dropped);
}

/* Windowed caches whose sizes have one name are taken to be equal, and so share their rows'
 * arithmetic. */
static expr as_in_earlier_layers(struct op *op, expr room)
{
    struct graph *g = op->g;
    for (int i = 0; room->op == OP_SYMBOL && i < g->inputs.count; i++) {
        const struct shape *shape = &g->inputs.items[i].shape;
        const expr other = shape->rank == 4 ? shape->dims[TOKEN] : room;
        if (other != room && other->op == OP_SYMBOL &&
            strcmp(symbol_label(g, other), symbol_label(g, room)) == 0) {
            op_trust_names(op, &room, 1, &other, 1);
            break;
        }
    }
    return refresh(g, room);
}

static struct cache read_cache(struct op *op, struct value *const *parts)
{
    struct graph *g = op->g;
    const expr keys = parts[KEYS]->shape.dims[TOKEN];
    const expr fresh = parts[QUERIES]->shape.dims[TOKEN];
    struct cache cache = {.room = expr_index(g, 0), .total = op_index(op, TOTAL)};
    if (op_has_input(op, PAST) || op_has_input(op, PAST + 1))
        cache.room = op_expect_rank(op, PAST, 4, 4)->shape.dims[TOKEN];
    if (attr_flag(op, "sliding_window_cache", false)) {
        cache.window = attr_count(op, "local_window_size");
        cache.room = as_in_earlier_layers(op, cache.room);
    }
    op_require(op, expr_or(g, expr_equal(g, keys, fresh), equals(g, keys, 0)),
               "there must be one new key for each query, or none at all");
    cache.reused = expr_sub(g, fresh, keys);
    cache.length = expr_max(g, cache.total, cache.room);
    const expr spare = expr_offset(g, expr_sub(g, cache.room, cache.reused), 1);
    if (!cache.window && !op_has_input(op, QUERY_COUNTS))
        op_require(op, expr_within(g, expr_sub(g, cache.total, fresh), spare),
                   "the total length must cover the new tokens, and no more than the past besides");
    const struct shape batch = shape_between(&parts[QUERIES]->shape, 0, 1);
    cache.lasts = read_per_entry(op, LASTS, &batch);
    cache.starts = cache.positions = count_earlier_tokens(op, &cache, fresh);
    if (cache.window)
        skip_evicted(op, &cache, fresh);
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
    if (op_has_input(op, PAST)) {
        struct shape shape = map.shape;
        shape.dims[TOKEN] = cache->room;
        struct value *past = op_input_shaped(op, input, 1U << fresh->type, &shape);
        element =
            expr_select(g, expr_less(g, map.at[TOKEN], start), expr_load(g, past, map.at), element);
    }
    /* It is no output, but must stay as narrow as one. */
    map.node->rounds = cache->window != NULL;
    return nest_store(g, &map, element);
}

/* The present of a windowed cache: the rows of `updated` that stay, and zeros. */
static struct value *evict(struct op *op, const struct cache *cache, struct value *updated)
{
    struct graph *g = op->g;
    const expr rows = expr_max(g, cache->room, expr_min(g, cache->total, cache->window));
    const struct nest map = map_resized(op, updated, TOKEN, rows);
    const expr end = expr_offset(g, load_place(g, cache->lasts, map.at), 1);
    const expr row = expr_add(g, map.at[TOKEN], load_place(g, cache->dropped, map.at));
    return nest_store(g, &map,
                      zero_unless(g, expr_within(g, row, expr_min(g, end, cache->length)),
                                  load_along(g, updated, &map, TOKEN, row)));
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
    for (int i = CACHE_SCALES; i < NORMS; i++)
        op_forbid_input(op, i, "for a quantised cache");
    attr_ignore(op, "kv_cache_bit_width");
    attr_choice(op, "k_quant_type", "NONE");
    attr_choice(op, "v_quant_type", "NONE");
    struct value *parts[PARTS];
    read_grouped(op, parts);
    const struct cache cache = read_cache(op, parts);
    normalise_heads(op, parts);
    rotate_grouped(op, &cache, parts);
    for (int p = KEYS; p < PARTS; p++) {
        parts[p] = update_cache(op, &cache, PAST + p - KEYS, parts[p]);
        op_set_output(op, p, cache.window ? evict(op, &cache, parts[p]) : parts[p]);
    }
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
