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

/* A depthwise convolution of [batch, channel, token], whose first tokens only feed the others. */
static struct value *convolve_history(struct op *op, struct value *padded, expr tokens,
                                      int64_t dilation)
{
    struct graph *g = op->g;
    const expr *dims = padded->shape.dims;
    const struct shape kernel = {3, {dims[1], expr_index(g, 1), op_input(op, 1)->shape.dims[2]}};
    struct value *w = op_input_shaped(op, 1, 1U << padded->type, &kernel);
    const struct nest nest =
        nest_begin(op, NODE_CONTRACT, &(struct shape){3, {dims[0], dims[1], tokens}});
    const expr *at = nest.at;
    const expr tap = node_add_inner(g, nest.node, kernel.dims[2]);
    const expr token = expr_add(g, at[2], expr_scale(g, tap, dilation));
    const expr term = load_wide(g, padded, (expr[]){at[0], at[1], token});
    expr sum =
        node_contract(g, nest.node, term, load_wide(g, w, (expr[]){at[1], expr_index(g, 0), tap}));
    if (op_has_input(op, 2)) {
        struct value *bias = op_input_shaped(op, 2, 1U << w->type, &(struct shape){1, {dims[1]}});
        sum = expr_add(g, sum, load_wide(g, bias, &at[1]));
    }
    struct value *y = nest_store_as(g, &nest, w->type, sum);
    const bool is_plain = attr_choice(op, "activation", "none|silu|swish") == 0;
    return is_plain ? y : delegate_plain(op, "Swish", y, NULL);
}

/* What ONNX Runtime's CausalConvWithState adds to ONNX's. */
struct conv_layout {
    bool has_channels_last; /* and then they may be several dimensions */
    int64_t window;         /* the states after so many of the last tokens are stacked; or 0 */
};

static struct conv_layout read_conv_layout(struct op *op)
{
    if (!op->variant)
        return (struct conv_layout){0};
    attr_only(op, "ndim", 1);
    attr_only(op, "state_channels_last", -1);
    static const char *const for_cuda[] = {"state_length", "state_update_capacity",
                                           "input_channels", "input_channel_offset"};
    for (int i = 0; i < COUNT_OF(for_cuda); i++)
        attr_only(op, for_cuda[i], 0);
    return (struct conv_layout){attr_flag(op, "channels_last", false),
                                attr_size(op, "state_window", 0, 0)};
}

/* The states that follow each of the last tokens, or zeros where this call has too few. */
static struct value *stack_states(struct op *op, struct value *padded, int axis, expr kept,
                                  expr window)
{
    struct graph *g = op->g;
    struct shape shape = shape_spliced(op, &padded->shape, 0, 0, &(struct shape){1, {window}});
    shape.dims[1 + axis] = kept;
    const struct nest map = map_begin(op, &shape);
    const expr tokens = expr_sub(g, padded->shape.dims[axis], kept);
    const expr seen = expr_offset(g, expr_sub(g, expr_add(g, tokens, map.at[0]), window), 1);
    struct position source;
    for (int d = 0; d < padded->shape.rank; d++)
        source.at[d] = d == axis ? expr_add(g, seen, map.at[1 + d]) : map.at[1 + d];
    const expr is_filled = expr_less_equal(g, expr_min(g, tokens, expr_index(g, 1)), seen);
    return nest_store(g, &map, zero_unless(g, is_filled, expr_load(g, padded, source.at)));
}

static struct value *lower_causal_conv(struct graph *g, struct op *op)
{
    const struct conv_layout layout = read_conv_layout(op);
    struct value *x = op_expect_rank(op, 0, 3, layout.has_channels_last ? MAX_RANK - 1 : 3);
    const int axis = layout.has_channels_last ? 1 : 2;
    const expr tokens = x->shape.dims[axis];
    const expr taps = op_expect_rank(op, 1, 3, 3)->shape.dims[2];
    const int64_t dilation = attr_size(op, "dilation", 1, 1);
    const expr kept = expr_scale(g, expr_offset(g, taps, -1), dilation);
    const expr window = expr_index(g, layout.window);
    struct shape state = x->shape;
    state.dims[axis] = kept;
    state = shape_spliced(op, &state, 0, 0, &(struct shape){layout.window > 0, {window}});
    op_check_shape(op, &state);
    struct value *past = read_state(op, 3, 1U << x->type, &state);
    if (layout.window)
        past = take_slice(op, past, 0, expr_offset(g, window, -1));
    struct value *padded = concat_values(op, (struct value *[]){past, x}, 2, axis);
    op_set_output(op, 1,
                  layout.window ? stack_states(op, padded, axis, kept, window)
                                : take_range(op, padded, axis, tokens, kept));
    if (!layout.has_channels_last)
        return convolve_history(op, padded, tokens, dilation);
    const expr *dims = padded->shape.dims;
    const expr channels = size_between(g, &x->shape, 2, x->shape.rank);
    padded = reshape_value(op, padded, &(struct shape){3, {dims[0], dims[1], channels}});
    struct value *y = convolve_history(op, move_dimension(op, padded, 2, 1), tokens, dilation);
    return reshape_value(op, move_dimension(op, y, 1, 2), &x->shape);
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
    {"com.microsoft.CausalConvWithState", 1, 2, 4, FLOATS, lower_causal_conv, true},
    {0},
};
