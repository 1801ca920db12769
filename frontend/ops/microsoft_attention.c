/* ONNX Runtime's spellings of attention with one key head for each query head. */
#include "frontend/ops/common/attention.h"
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/quantisation.h"

#include <float.h>

/* What the spellings have in common, wherever each keeps it. All but `parts` may be NULL. */
struct attention {
    struct value *parts[PARTS]; /* the queries, and the new keys and values */
    struct value *pasts[PARTS]; /* of keys and values */
    expr past_length;           /* of a past that is a buffer with room to spare */
    struct value *origins;      /* [entry, beam, token]: the beam whose past holds the token */
    struct value *mask;
    struct value *bias; /* of the scores */
    bool causal;
};

/* A mask of rank 1 holds each batch entry's end, and perhaps after those each one's start. The form
 * of 3 * batch + 2 entries adds offsets that only a packed batch needs. */
static expr within_bounds(struct op *op, const struct nest *map, struct value *mask)
{
    struct graph *g = op->g;
    const expr batch = map->shape.dims[BATCH];
    const expr has_starts = expr_equal(g, mask->shape.dims[0], expr_scale(g, batch, 2));
    const expr has_offsets =
        expr_equal(g, mask->shape.dims[0], expr_offset(g, expr_scale(g, batch, 3), 2));
    op_require(
        op,
        expr_or(g, expr_or(g, has_starts, has_offsets), expr_equal(g, mask->shape.dims[0], batch)),
        "a mask of rank 1 must have batch, 2 * batch or 3 * batch + 2 entries");
    const expr key = expr_cast(g, mask->type, map->at[KEY]);
    const expr second = expr_add(g, batch, map->at[BATCH]);
    const expr start = zero_unless(g, has_starts, expr_load(g, mask, &second));
    return expr_and(g, expr_less_equal(g, start, key),
                    expr_less(g, key, expr_load(g, mask, map->at)));
}

static expr mask_allows(struct op *op, const struct nest *map, struct value *mask)
{
    struct graph *g = op->g;
    if (mask->shape.rank < 1 || mask->shape.rank > 3)
        op_refuse(op, "the mask's rank must be from 1 to 3");
    if (mask->shape.rank == 1)
        return within_bounds(op, map, mask);
    const int rows = mask->shape.rank == 3 ? QUERY : KEY;
    const expr *dims = map->shape.dims;
    const struct shape covered = {mask->shape.rank, {dims[BATCH], dims[rows], dims[KEY]}};
    const expr at[] = {map->at[BATCH], map->at[rows], map->at[KEY]};
    return at_least(g, broadcast_load(op, mask, &covered, at), 1);
}

/* The past's buffer, with the new tokens written after its first `a->past_length`. */
static struct value *write_tokens(struct op *op, const struct attention *a, enum part p)
{
    struct graph *g = op->g;
    struct value *past = a->pasts[p];
    struct value *fresh = a->parts[p];
    if (past->type != fresh->type || past->shape.rank != 4)
        op_refuse(op, "the past must have rank 4 and type %s", dtype_name(fresh->type));
    for (int d = 0; d < 4; d++)
        if (d != TOKEN)
            op_require_equal(op, past->shape.dims[d], fresh->shape.dims[d],
                             "the sizes of the past and of the new tokens");
    const expr spare = expr_sub(g, past->shape.dims[TOKEN], fresh->shape.dims[TOKEN]);
    op_require(op, expr_within(g, a->past_length, expr_offset(g, spare, 1)),
               "past_sequence_length leaves no room for the new tokens in the past's buffer");
    const struct nest map = map_begin(op, &past->shape);
    const expr token = expr_sub(g, map.at[TOKEN], a->past_length);
    const expr is_new = expr_within(g, token, fresh->shape.dims[TOKEN]);
    const expr old = expr_load(g, past, map.at);
    return nest_store(g, &map,
                      expr_select(g, is_new, load_along(g, fresh, &map, TOKEN, token), old));
}

/* Beams are followed only in a step of one token, after the prompt. */
static expr follows_beams(struct graph *g, const struct attention *a)
{
    return expr_and(g, equals(g, a->parts[QUERIES]->shape.dims[TOKEN], 1),
                    at_least(g, a->past_length, 1));
}

/* A beam search leaves each token in the buffer of the beam that wrote it. */
static struct value *gather_beams(struct op *op, const struct attention *a, struct value *tokens)
{
    struct graph *g = op->g;
    const expr *dims = a->origins->shape.dims;
    if (a->origins->shape.rank != 3)
        op_refuse(op, "the cache indirection must have rank 3");
    op_require_equal(op, expr_mul(g, dims[0], dims[1]), tokens->shape.dims[BATCH],
                     "the cache indirection's beams and the batch size");
    op_require_equal(op, dims[2], a->pasts[KEYS]->shape.dims[TOKEN],
                     "the lengths of the cache indirection and of the past's buffer");
    const struct nest map = map_begin(op, &tokens->shape);
    const expr entry = expr_floor_div(g, map.at[BATCH], dims[1]);
    const expr own = expr_floor_mod(g, map.at[BATCH], dims[1]);
    const expr origin = load_place(g, a->origins, (expr[]){entry, own, map.at[TOKEN]});
    const expr is_past =
        expr_and(g, follows_beams(g, a), expr_less(g, map.at[TOKEN], a->past_length));
    const expr beam = op_checked_index(op, expr_select(g, is_past, origin, own), dims[1],
                                       "the cache indirection names a beam that does not exist");
    const expr index = expr_add(g, expr_mul(g, entry, dims[1]), beam);
    return nest_store(g, &map, load_along(g, tokens, &map, BATCH, index));
}

/* ONNX Runtime gives all the beams of entry i row i of the bias. */
static struct value *bias_of_beams(struct op *op, const struct attention *a)
{
    struct graph *g = op->g;
    if (a->bias->shape.rank != 4)
        return a->bias;
    const struct nest map = map_begin(op, &a->bias->shape);
    const expr index =
        expr_select(g, follows_beams(g, a),
                    expr_floor_div(g, map.at[BATCH], a->origins->shape.dims[1]), map.at[BATCH]);
    return nest_store(g, &map, load_along(g, a->bias, &map, BATCH, index));
}

/* Puts all the keys and values in place of the new ones, and gives what the next step's past is. */
static void join_past(struct op *op, struct attention *a, struct value **presents)
{
    const bool has_beams = a->past_length && a->origins;
    for (int p = KEYS; p < PARTS; p++) {
        if (!a->past_length) {
            if (a->pasts[p])
                a->parts[p] = append_tokens(op, a->pasts[p], a->parts[p]);
            presents[p] = a->parts[p];
            continue;
        }
        presents[p] = write_tokens(op, a, p);
        const expr total = expr_add(op->g, a->past_length, a->parts[p]->shape.dims[TOKEN]);
        a->parts[p] = take_range(op, presents[p], TOKEN, expr_index(op->g, 0), total);
        if (has_beams)
            a->parts[p] = gather_beams(op, a, a->parts[p]);
    }
    if (has_beams && a->bias)
        a->bias = bias_of_beams(op, a);
}

/* The scores as an output, in which a hidden key has the lowest finite number. */
static struct value *show_scores(struct op *op, struct value *scores, enum dtype type)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &scores->shape);
    const expr score = expr_load(g, scores, map.at);
    return nest_store_as(g, &map, type, expr_max(g, score, number_like(g, score, -FLT_MAX)));
}

/* After join_past(). A masked key only loses a finite amount. Output 3 is the scores. */
static struct value *attend(struct op *op, const struct attention *a)
{
    struct graph *g = op->g;
    struct value *values = a->parts[VALUES];
    const float penalty = attr_float(op, "mask_filter_value", -10000);
    struct value *scores =
        attention_scores(op, a->parts[QUERIES], a->parts[KEYS], attr_float(op, "scale", 0));
    if (a->bias)
        scores = bias_scores(op, scores, a->bias);
    if (a->mask) {
        const struct nest map = map_begin(op, &scores->shape);
        const expr score = expr_load(g, scores, map.at);
        const expr allowed = mask_allows(op, &map, a->mask);
        scores = nest_store(g, &map, expr_select(g, allowed, score, plus(g, score, penalty)));
    }
    if (a->causal)
        scores = hide_future(op, scores,
                             expr_sub(g, scores->shape.dims[KEY], scores->shape.dims[QUERY]));
    if (op_wants_output(op, 3))
        op_set_output(op, 3, show_scores(op, scores, values->type));
    struct value *weights = attention_weights(op, scores, NULL);
    return merge_heads(op, attention_result(op, weights, values, values->type));
}

/* Input `i` is the number of beams, which the cache indirection in the next one gives too. */
static struct value *read_origins(struct op *op, int i)
{
    struct value *origins = op_optional_input(op, i + 1, SIGNED);
    if (origins && op_has_input(op, i)) {
        op_expect_rank(op, i + 1, 3, 3);
        op_require_equal(op, op_index(op, i), origins->shape.dims[1],
                         "the beam width and that of the cache indirection");
    }
    return origins;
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
    struct value *past = op_input_ranked(op, 4, 5);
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
    attr_only(op, "do_rotary", 0);
    attr_ignore(op, "rotary_embedding_dim");
    if (op_has_input(op, 2))
        packed = delegate_plain(
            op, "Add", packed,
            op_input_shaped(op, 2, FLOATS, &(struct shape){1, {packed->shape.dims[2]}}));
    expr widths[PARTS];
    struct attention a = {.mask = op_optional_input(op, 3, 1U << TYPE_I32),
                          .bias = op_optional_input(op, 5, FLOATS),
                          .origins = read_origins(op, 7),
                          .causal = attr_flag(op, "unidirectional", false)};
    if (attr_flag(op, "past_present_share_buffer", false) && op_has_input(op, 4))
        a.past_length = op_index(op, 6);
    read_widths(op, packed->shape.dims[2], widths);
    take_parts(op, packed, widths, a.parts);
    for (int p = 0; p < PARTS; p++) {
        a.parts[p] = split_heads(op, a.parts[p], attr_count(op, "num_heads"));
        if (p != QUERIES && op_has_input(op, 4))
            a.pasts[p] = half_of_past(op, p - KEYS);
    }
    struct value *presents[PARTS];
    join_past(op, &a, presents);
    if (op_wants_output(op, 1))
        op_set_output(op, 1, stack_present(op, presents[KEYS], presents[VALUES]));
    return attend(op, &a);
}

static struct value *lower_attention(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_expect_rank(op, 0, 3, 3);
    return attend_to_product(op, delegate_plain(op, "MatMul", x, op_expect_rank(op, 1, 2, 2)));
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
    op->inputs[3] = op_optional_input(op, 5, ANY_TYPE);
    op->inputs[4] = op_optional_input(op, 8, ANY_TYPE);
    op->input_count = 5;
    return attend_to_product(op, packed);
}

/* Input `first` is [batch, token, head, part, feature], with the parts from `first` on. */
static void unpack_heads(struct op *op, enum part first, struct value **parts)
{
    struct graph *g = op->g;
    struct value *packed = op_input_ranked(op, first, 5);
    const expr *dims = packed->shape.dims;
    op_require_equal(op, dims[2], attr_count(op, "num_heads"), "the numbers of heads");
    op_require(op, equals(g, dims[3], PARTS - first), "dimension 3 of input %d must be %d", first,
               PARTS - first);
    const struct shape merged = {3, {dims[0], dims[1], expr_mul(g, dims[2], dims[4])}};
    for (int p = first; p < PARTS; p++)
        parts[p] =
            reshape_value(op, take_slice(op, packed, 3, expr_index(g, p - (int)first)), &merged);
}

/* The first of the three inputs may hold all the parts, or the second the keys and values. */
static void find_parts(struct op *op, struct value **parts)
{
    struct graph *g = op->g;
    const int separate = op_has_input(op, VALUES) ? PARTS : op_has_input(op, KEYS);
    for (int p = 0; p < separate; p++) {
        parts[p] = op_input_alike(op, p);
        op_expect_rank(op, p, 3, p == QUERIES ? 3 : 4);
    }
    if (separate == 0 && op_input(op, 0)->shape.rank == 3) {
        const expr width = expr_floor_div(g, op_input(op, 0)->shape.dims[2], expr_index(g, PARTS));
        take_parts(op, op_input(op, 0), (expr[]){width, width, width}, parts);
    } else if (separate < PARTS) {
        unpack_heads(op, (enum part)separate, parts);
    }
}

/* Keys and values of rank 4 are a cache, which has its biases already. */
static void read_multi_head(struct op *op, int bias, struct value **parts)
{
    struct graph *g = op->g;
    const expr heads = attr_count(op, "num_heads");
    find_parts(op, parts);
    expr widths[PARTS];
    for (int p = 0; p < PARTS; p++) {
        const expr *dims = parts[p]->shape.dims;
        widths[p] = parts[p]->shape.rank == 3 ? dims[2] : expr_mul(g, heads, dims[FEATURE]);
    }
    struct value *biases[PARTS] = {NULL};
    if (op_has_input(op, bias))
        take_parts(op, op_input_ranked(op, bias, 1), widths, biases);
    for (int p = 0; p < PARTS; p++) {
        if (parts[p]->shape.rank == 3)
            parts[p] = split_heads(
                op, biases[p] ? delegate_plain(op, "Add", parts[p], biases[p]) : parts[p], heads);
        op_require_equal(op, parts[p]->shape.dims[HEAD], heads, "the numbers of heads");
    }
}

/* From input `first` on come the mask, the scores' bias, the two pasts and their length. */
static struct value *attend_to_parts(struct op *op, struct attention *a, int first,
                                     bool shares_buffer)
{
    a->mask = op_optional_input(op, first, 1U << TYPE_I32);
    a->bias = op_optional_input(op, first + 1, FLOATS);
    if (op_has_input(op, first + 2) || op_has_input(op, first + 3)) {
        a->pasts[KEYS] = op_input(op, first + 2);
        a->pasts[VALUES] = op_input(op, first + 3);
        a->past_length = shares_buffer ? op_index(op, first + 4) : NULL;
    }
    struct value *presents[PARTS];
    join_past(op, a, presents);
    for (int p = KEYS; p < PARTS; p++)
        op_set_output(op, p, presents[p]);
    return attend(op, a);
}

static struct value *lower_multi_head(struct graph *g, struct op *op)
{
    struct attention a = {.origins = op_optional_input(op, 9, SIGNED),
                          .causal = attr_flag(op, "unidirectional", false)};
    read_multi_head(op, 3, a.parts);
    const expr queries = a.parts[QUERIES]->shape.dims[TOKEN];
    if (a.causal)
        op_require(op,
                   expr_or(g, equals(g, queries, 1),
                           expr_equal(g, queries, a.parts[KEYS]->shape.dims[TOKEN])),
                   "unidirectional attention needs one query, or one for each new key");
    return attend_to_parts(op, &a, 4, op_has_input(op, 8));
}

static struct value *lower_decoder_multi_head(struct graph *g, struct op *op)
{
    /* Whether the node names that output says the same. */
    attr_ignore(op, "output_qk");
    struct attention a = {.origins = read_origins(op, 8)};
    read_multi_head(op, 10, a.parts);
    op_require(op, equals(g, a.parts[QUERIES]->shape.dims[TOKEN], 1),
               "it takes one token at a time");
    return attend_to_parts(op, &a, 3, attr_flag(op, "past_present_share_buffer", false));
}

const struct op_row microsoft_attention_ops[] = {
    {"com.microsoft.Attention", 1, 2, 7, FLOATS, lower_attention, 0},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", 1, 1, 11, FLOATS, lower_decoder_multi_head,
     0},
    {"com.microsoft.DecoderMaskedSelfAttention", 1, 2, 9, FLOATS, lower_attention, 0},
    {"com.microsoft.MultiHeadAttention", 1, 1, 10, FLOATS, lower_multi_head, 0},
    {"com.microsoft.QAttention", 1, 5, 9, BYTES, lower_quantised_attention, 0},
    {0},
};
