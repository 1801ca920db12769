/* Token mixers that carry a state of fixed size from one call to the next. */
#include "frontend/ops/common/attention.h"
#include "frontend/ops/common/delegate.h"

#include "ir/control.h"

/* Input `i`, or zeros without it. */
static struct value *read_state(struct op *op, int i, unsigned types, const struct shape *shape)
{
    if (op_has_input(op, i))
        return op_input_shaped(op, i, types, shape);
    return zeros_of(op, op_input(op, 0)->type, shape);
}

static struct value *lower_causal_conv(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 3, 3);
    const expr *dims = x->shape.dims;
    const expr taps = op_expect_rank(op, 1, 3, 3)->shape.dims[2];
    const struct shape kernel = {3, {dims[1], expr_index(g, 1), taps}};
    struct value *w = op_input_shaped(op, 1, 1U << x->type, &kernel);
    const int64_t dilation = attr_size(op, "dilation", 1, 1);
    const struct shape kept = {
        3, {dims[0], dims[1], expr_scale(g, expr_offset(g, taps, -1), dilation)}};
    op_check_shape(op, &kept);
    struct value *padded = append_tokens(op, read_state(op, 3, FLOATS, &kept), x);
    op_set_output(op, 1, take_range(op, padded, TOKEN, dims[2], kept.dims[2]));

    const struct nest nest = nest_begin(op, NODE_CONTRACT, &x->shape);
    const expr *at = nest.at;
    const expr tap = node_add_inner(g, nest.node, taps);
    const expr token = expr_add(g, at[2], expr_scale(g, tap, dilation));
    const expr term = load_wide(g, padded, (expr[]){at[0], at[1], token});
    expr sum =
        node_contract(g, nest.node, term, load_wide(g, w, (expr[]){at[1], expr_index(g, 0), tap}));
    if (op_has_input(op, 2)) {
        struct value *bias = op_input_shaped(op, 2, 1U << x->type, &(struct shape){1, {dims[1]}});
        sum = expr_add(g, sum, load_wide(g, bias, &at[1]));
    }
    struct value *y = nest_store_as(g, &nest, x->type, sum);
    const bool is_plain = attr_choice(op, "activation", "none|silu|swish") == 0;
    return is_plain ? y : delegate_plain(op, "Swish", y, NULL);
}

/* The inputs of LinearAttention, and the flags of its rule. */
enum {
    PAST = PARTS, /* after the queries, keys and values */
    DECAY,
    RATE,
    OPERANDS
};

enum {
    GATED = 1,
    DELTA = 2
};

/* Each head as many times in a row as makes `count` heads. */
static struct value *repeat_heads(struct op *op, struct value *x, expr count)
{
    const expr copies = op_divide_exactly(op, count, x->shape.dims[HEAD], "the value heads");
    const struct nest map = map_resized(op, x, HEAD, count);
    const expr index = expr_floor_div(op->g, map.at[HEAD], copies);
    return nest_store(op->g, &map, load_along(op->g, x, &map, HEAD, index));
}

/* Each operand but the past, as [batch, head, token, feature] in the type of arithmetic. */
static void read_operands(struct op *op, struct value **operands)
{
    static const int rules[] = {GATED | DELTA, 0, GATED, DELTA};
    struct graph *g = op->g;
    const int rule = rules[attr_choice(op, "update_rule", "gated_delta|linear|gated|delta")];
    if (op_has_input(op, DECAY) != ((rule & GATED) != 0) ||
        op_has_input(op, RATE) != ((rule & DELTA) != 0))
        op_refuse(op, "only the gated rules take a decay and only the delta rules a beta, and "
                      "they need them");
    const int64_t value_heads = attr_size(op, "v_num_heads", 0, 0);
    for (int i = 0; i < OPERANDS; i++) {
        if (i == PAST || !op_has_input(op, i))
            continue;
        struct value *x = op_input_ranked(op, i, 3);
        for (int d = 0; d < 2; d++)
            op_require_equal(op, x->shape.dims[d], op_input(op, 0)->shape.dims[d],
                             "the operands' batch sizes and lengths");
        const char *name = i == QUERIES ? "q_num_heads" : "kv_num_heads";
        const int64_t count = i > KEYS && value_heads ? value_heads : attr_size(op, name, 1, 0);
        x = split_heads(op, x, i == RATE ? x->shape.dims[2] : expr_index(g, count));
        if (i <= KEYS && value_heads)
            x = repeat_heads(op, x, expr_index(g, value_heads));
        operands[i] = convert_value(op, x, dtype_for_arithmetic(x->type));
    }
}

/* [batch, head, 1, feature] as a column, to stretch over a state's rows. */
static struct value *as_column(struct op *op, struct value *x)
{
    const expr *dims = x->shape.dims;
    return reshape_value(op, x, &(struct shape){4, {dims[0], dims[1], dims[3], dims[2]}});
}

/* The state, [batch, head, key feature, value feature], after one token. */
static struct value *absorb(struct op *op, struct value *state, struct value *const *token)
{
    struct value *update = token[VALUES];
    if (token[DECAY]) {
        struct value *kept = delegate_plain(op, "Exp", as_column(op, token[DECAY]), NULL);
        state = delegate_plain(op, "Mul", state, kept);
    }
    if (token[RATE]) {
        update = delegate_plain(op, "Sub", update,
                                attention_result(op, token[KEYS], state, state->type));
        update = delegate_plain(op, "Mul", update, token[RATE]);
    }
    struct value *written = delegate_plain(op, "Mul", as_column(op, token[KEYS]), update);
    return delegate_plain(op, "Add", state, written);
}

/* From [token, batch, head, 1, feature] to the scaled [batch, token, head * feature]. */
static struct value *gather_readings(struct op *op, struct value *stack, expr features)
{
    struct graph *g = op->g;
    const expr *dims = stack->shape.dims;
    const struct nest map = map_begin(op, &(struct shape){4, {dims[1], dims[2], dims[0], dims[4]}});
    const expr *at = map.at;
    const expr y = expr_load(
        g, stack, (expr[]){at[TOKEN], at[BATCH], at[HEAD], expr_index(g, 0), at[FEATURE]});
    const expr scaled = scale_product(g, y, attr_float(op, "scale", 0), features);
    return merge_heads(op, nest_store_as(g, &map, op_input(op, 0)->type, scaled));
}

static struct value *lower_linear_attention(struct graph *g, struct op *op)
{
    /* A hint for algorithms that take several tokens at once. */
    attr_ignore(op, "chunk_size");
    struct value *operands[OPERANDS] = {NULL};
    read_operands(op, operands);
    const expr *keys = operands[KEYS]->shape.dims;
    const struct shape shape = {
        4, {keys[BATCH], keys[HEAD], keys[FEATURE], operands[VALUES]->shape.dims[FEATURE]}};
    struct value *past = read_state(op, PAST, FLOATS, &shape);
    struct value *state = convert_value(op, past, operands[KEYS]->type);

    struct loop *loop = loop_begin(g, keys[TOKEN]);
    state = loop_carry(g, loop, state, 0);
    struct value *token[OPERANDS] = {NULL};
    for (int i = 0; i < OPERANDS; i++)
        if (operands[i])
            token[i] = take_range(op, operands[i], TOKEN, loop_counter(loop), expr_index(g, 1));
    state = absorb(op, state, token);
    struct value *stacked[] = {attention_result(op, token[QUERIES], state, state->type), state};
    const bool wants_every_state = op_wants_output(op, 2);
    struct value **results =
        loop_end(g, loop, expr_bool(g, true), &state, stacked, wants_every_state ? 2 : 1);
    if (!results)
        op_refuse(op, "the decay or beta has more entries than the state has rows or heads");
    op_set_output(op, 1, convert_value(op, results[0], past->type));
    if (wants_every_state)
        op_set_output(op, 2, convert_value(op, move_dimension(op, results[2], 0, 1), past->type));
    return gather_readings(op, results[1], keys[FEATURE]);
}

const struct op_row state_space_ops[] = {
    {"CausalConvWithState", 27, 2, 4, FLOATS, lower_causal_conv, 0},
    {"LinearAttention", 27, 3, 6, FLOATS, lower_linear_attention, 0},
    {0},
};
