#include "frontend/ops/common/grouped_cache.h"

#include "frontend/files/packing.h"
#include "frontend/ops/common/quantisation.h"

#include <string.h>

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

struct cache read_cache(struct op *op, struct value *const *parts)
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

/* Stores the past's real tokens, the new ones, and zeros. */
static struct value *store_joined(struct op *op, const struct cache *cache, const struct nest *map,
                                  enum part part, struct value *fresh)
{
    struct graph *g = op->g;
    const expr start = expr_add(g, load_place(g, cache->starts, map->at), cache->reused);
    const expr token = expr_sub(g, map->at[TOKEN], start);
    expr element = zero_unless(g, expr_within(g, token, fresh->shape.dims[TOKEN]),
                               load_along(g, fresh, map, TOKEN, token));
    if (op_has_input(op, PAST)) {
        struct shape shape = map->shape;
        shape.dims[TOKEN] = cache->room;
        struct value *past =
            op_input_shaped(op, PAST + (int)part - KEYS, 1U << fresh->type, &shape);
        element = expr_select(g, expr_less(g, map->at[TOKEN], start), expr_load(g, past, map->at),
                              element);
    }
    return nest_store(g, map, element);
}

/* A windowed cache is copied twice: joined with the new tokens, and then cut to the rows that stay.
 * Keys and values share each copy's launch. */
static void slide_window(struct op *op, const struct cache *cache, struct value **parts)
{
    struct graph *g = op->g;
    for (int d = 0; d < parts[KEYS]->shape.rank; d++)
        op_require_equal(op, parts[KEYS]->shape.dims[d], parts[VALUES]->shape.dims[d],
                         "the sizes of keys and values");
    const struct nest join = map_resized(op, parts[KEYS], TOKEN, cache->length);
    join.node->rounds = true; /* its results are no outputs, but must stay as narrow as those */
    for (enum part p = KEYS; p < PARTS; p++)
        parts[p] = store_joined(op, cache, &join, p, parts[p]);

    const expr rows = expr_max(g, cache->room, expr_min(g, cache->total, cache->window));
    const struct nest cut = map_resized(op, parts[KEYS], TOKEN, rows);
    const expr end = expr_offset(g, load_place(g, cache->lasts, cut.at), 1);
    const expr row = expr_add(g, cut.at[TOKEN], load_place(g, cache->dropped, cut.at));
    const expr stays = expr_within(g, row, expr_min(g, end, cache->length));
    for (int p = KEYS; p < PARTS; p++) {
        const expr element = zero_unless(g, stays, load_along(g, parts[p], &cut, TOKEN, row));
        op_set_output(op, p, nest_store(g, &cut, element));
    }
}

static void append(struct op *op, const struct cache *cache, struct value **parts)
{
    for (enum part p = KEYS; p < PARTS; p++) {
        const struct nest map = map_resized(op, parts[p], TOKEN, cache->length);
        parts[p] = store_joined(op, cache, &map, p, parts[p]);
        op_set_output(op, (int)p, parts[p]);
    }
}

/* The type of a quantised cache's elements. Two of 4 bits share a byte, with 8 added to each. */
static enum dtype read_code_type(struct op *op)
{
    const enum dtype type =
        op_input_of(op, PAST, 1U << TYPE_I8 | 1U << TYPE_U8 | 1U << TYPE_F8E4M3FN)->type;
    attr_only(op, "kv_cache_bit_width", type == TYPE_U8 ? 4 : 8);
    return type == TYPE_U8 ? TYPE_U4 : type;
}

/* There is one scale, or one for each feature of each head. */
static expr load_scale(struct op *op, enum part part, const struct shape *shape, expr head,
                       expr feature)
{
    struct graph *g = op->g;
    struct value *scales = op_input_of(op, CACHE_SCALES + (int)part - KEYS, 1U << TYPE_F32);
    if (has_one_element(g, scales))
        return load_flat(g, scales, expr_index(g, 0));
    const struct shape channels = {2, {shape->dims[HEAD], shape->dims[FEATURE]}};
    op_require_equal(op, shape_size(g, &scales->shape), shape_size(g, &channels),
                     "the numbers of scales and channels");
    return load_flat(g, scales, shape_flatten(g, &channels, (expr[]){head, feature}));
}

static struct value *encode(struct op *op, enum part part, struct value *x)
{
    struct graph *g = op->g;
    const enum dtype type = read_code_type(op);
    const int shared = 8 / dtype_bits(type);
    const expr bytes = op_divide_exactly(op, x->shape.dims[FEATURE], expr_index(g, shared),
                                         "the features of a head");
    const struct nest map = map_resized(op, x, FEATURE, bytes);
    expr codes[2] = {NULL};
    for (int i = 0; i < shared; i++) {
        const expr feature = expr_offset(g, expr_scale(g, map.at[FEATURE], shared), i);
        const expr scaled = divide(g, widen(g, load_along(g, x, &map, FEATURE, feature)),
                                   load_scale(op, part, &x->shape, map.at[HEAD], feature));
        codes[i] = dtype_is_float(type)
                       ? cast_saturating(g, type, scaled)
                       : quantise(g, type, scaled, shared > 1 ? expr_number(g, type, 8) : NULL);
    }
    if (shared == 1)
        return nest_store(g, &map, codes[0]);
    const expr high = shift_by(g, OP_SHIFT_LEFT, expr_cast(g, TYPE_U8, codes[1]), expr_index(g, 4));
    return nest_store(g, &map, expr_or(g, expr_cast(g, TYPE_U8, codes[0]), high));
}

static struct value *decode(struct op *op, enum part part, struct value *bytes)
{
    struct graph *g = op->g;
    const enum dtype type = read_code_type(op);
    const struct nest map = map_resized(
        op, bytes, FEATURE, expr_scale(g, bytes->shape.dims[FEATURE], 8 / dtype_bits(type)));
    const expr feature = map.at[FEATURE];
    const expr byte = load_along(g, bytes, &map, FEATURE, packed_byte(g, type, feature));
    const expr code =
        type == TYPE_U4 ? centre(g, unpack_element(g, type, byte, feature), expr_number(g, type, 8))
                        : expr_cast(g, TYPE_F32, byte);
    const expr scale = load_scale(op, part, &map.shape, map.at[HEAD], feature);
    return nest_store_as(g, &map, op_input(op, 0)->type, expr_mul(g, code, scale));
}

void update_cache(struct op *op, const struct cache *cache, struct value **parts)
{
    static const char *const attributes[] = {[KEYS] = "k_quant_type", [VALUES] = "v_quant_type"};
    bool is_quantised[PARTS];
    attr_ignore(op, "kv_cache_bit_width");
    for (enum part p = KEYS; p < PARTS; p++) {
        is_quantised[p] = attr_choice(op, attributes[p], "NONE|PER_TENSOR|PER_CHANNEL") > 0;
        if (is_quantised[p])
            parts[p] = encode(op, p, parts[p]);
    }
    (cache->window ? slide_window : append)(op, cache, parts);
    for (enum part p = KEYS; p < PARTS; p++) {
        if (is_quantised[p])
            parts[p] = decode(op, p, parts[p]);
    }
}
