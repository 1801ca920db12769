/* Random operators. An element's number is a hash of the node's seed, the run's key and the
 * element's offset. So a draw is an expression like any other, which passes may move or compute
 * twice, and one key gives the same bits on every device. They are not ONNX Runtime's. */
#include "frontend/lowering/op.h"

#include "ir/random.h"

#include <math.h>
#include <string.h>

/* Two 32-bit words. */
struct bits {
    expr words[2];
};

static expr rotate_left(struct graph *g, expr x, int count)
{
    return expr_or(g, expr_binary(g, OP_SHIFT_LEFT, x, number_like(g, x, count)),
                   expr_binary(g, OP_SHIFT_RIGHT, x, number_like(g, x, 32 - count)));
}

/* Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011), which needs no 64-bit or
 * high-half products. */
static struct bits threefry(struct graph *g, struct bits key, struct bits counter)
{
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const expr parity = expr_binary(g, OP_XOR, expr_binary(g, OP_XOR, key.words[0], key.words[1]),
                                    expr_number(g, TYPE_U32, 0x1BD11BDA));
    const expr schedule[] = {key.words[0], key.words[1], parity};
    expr a = expr_add(g, counter.words[0], schedule[0]);
    expr b = expr_add(g, counter.words[1], schedule[1]);
    for (int round = 1; round <= 20; round++) {
        a = expr_add(g, a, b);
        b = expr_binary(g, OP_XOR, rotate_left(g, b, rotations[(round - 1) % 8]), a);
        if (round % 4 != 0)
            continue;
        const int injection = round / 4;
        a = expr_add(g, a, schedule[injection % 3]);
        b = expr_add(g, b, plus(g, schedule[(injection + 1) % 3], injection));
    }
    return (struct bits){{a, b}};
}

/* Nodes with no seed must not draw alike, so their names and outputs stand in for one. */
static uint64_t read_seed(struct op *op, bool is_integer)
{
    if (!attr_present(op, "seed"))
        return random_seed(arena_printf(op->g->arena, "%s %s", op->context,
                                        op->output_count > 0 ? op->proto->output[0] : ""));
    if (is_integer)
        return (uint64_t)attr_int(op, "seed", 0);
    const double real = attr_float(op, "seed", 0);
    uint64_t seed = 0;
    memcpy(&seed, &real, sizeof seed);
    return seed;
}

static struct bits split_index(struct graph *g, expr index)
{
    const expr half = expr_index(g, 1 << 16);
    const expr high = expr_floor_div(g, expr_floor_div(g, index, half), half);
    return (struct bits){{expr_cast(g, TYPE_U32, index), expr_cast(g, TYPE_U32, high)}};
}

static expr mix_in_key_word(struct graph *g, uint32_t seed, int word)
{
    return expr_binary(g, OP_XOR, expr_number(g, TYPE_U32, seed),
                       expr_cast(g, TYPE_U32, graph_key_word(g, word)));
}

/* A node with a seed of its own draws the same sequence of runs in every session.
 * Each iteration of a loop has a key of its own, and so has each copy of an unrolled body. */
static struct bits read_key(struct op *op, bool seed_is_integer)
{
    struct graph *g = op->g;
    const struct lowering *lowering = op->lowering;
    const uint64_t seed = read_seed(op, seed_is_integer);
    const int word = attr_present(op, "seed") ? KEY_OF_RUN : KEY_OF_SESSION;
    struct bits key = {{mix_in_key_word(g, (uint32_t)seed, word),
                        mix_in_key_word(g, (uint32_t)(seed >> 32), word + 1)}};
    if (lowering->depth > 1)
        key = threefry(g, key, split_index(g, expr_index(g, lowering->nested_count)));
    for (int i = 0; i < lowering->counters.count; i++)
        key = threefry(g, key, split_index(g, lowering->counters.items[i]));
    return key;
}

static struct bits draw(struct graph *g, struct bits key, const struct shape *shape, const expr *at)
{
    return threefry(g, key, split_index(g, shape_flatten(g, shape, at)));
}

/* A word's top bits as a fraction in [0, 1), which the type holds exactly. */
static expr fraction(struct graph *g, expr word, enum dtype type)
{
    const int bits = type == TYPE_F64 ? 32 : 24;
    const expr top = expr_binary(g, OP_SHIFT_RIGHT, word, number_like(g, word, 32 - bits));
    return times(g, expr_cast(g, type, top), ldexp(1, -bits));
}

static expr uniform(struct graph *g, struct bits bits, enum dtype type)
{
    return fraction(g, bits.words[0], dtype_for_arithmetic(type));
}

/* The Box-Muller transform. */
static expr normal(struct graph *g, struct bits bits, enum dtype type)
{
    const expr u = uniform(g, bits, type);
    const expr energy = times(g, expr_unary(g, OP_LOG1P, expr_unary(g, OP_NEG, u)), -2);
    const expr angle = times(g, fraction(g, bits.words[1], u->type), 2 * M_PI);
    return expr_mul(g, expr_unary(g, OP_SQRT, energy), expr_unary(g, OP_COS, angle));
}

static struct shape read_shape(struct op *op)
{
    attr_expect(op, "shape");
    const struct ints dims = attr_ints(op, "shape");
    struct shape shape = {0};
    for (int d = 0; d < dims.count; d++)
        shape_append(op, &shape, expr_index(op->g, dims.items[d]));
    return shape;
}

enum distribution {
    NORMAL,
    UNIFORM
};

static struct value *lower_random(struct graph *g, struct op *op)
{
    const struct value *like = op->input_count > 0 ? op_input(op, 0) : NULL;
    const struct shape shape = like ? like->shape : read_shape(op);
    const enum dtype type = attr_type(op, "dtype", like ? like->type : TYPE_F32);
    if (!(FLOATS & 1U << type))
        op_refuse(op, "the result must be a float; set attribute 'dtype'");
    const struct nest map = map_begin(op, &shape);
    const struct bits bits = draw(g, read_key(op, false), &shape, map.at);
    const bool is_normal = op->variant == NORMAL;
    const double base = attr_float(op, is_normal ? "mean" : "low", 0);
    const double spread = is_normal ? attr_float(op, "scale", 1) : attr_float(op, "high", 1) - base;
    const expr unit = is_normal ? normal(g, bits, type) : uniform(g, bits, type);
    return nest_store_as(g, &map, type, plus(g, times(g, unit, spread), base));
}

static struct value *lower_bernoulli(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    const expr u = uniform(g, draw(g, read_key(op, false), &map.shape, map.at), x->type);
    const expr success = expr_less(g, u, load_wide(g, x, map.at));
    return nest_store_as(g, &map, attr_type(op, "dtype", x->type), success);
}

/* The class whose logit is largest after adding Gumbel noise is a sample from their softmax. */
static struct value *lower_multinomial(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, 2);
    const expr classes = x->shape.dims[1];
    op_require(op, at_least(g, classes, 1), "there are no classes");
    const enum dtype type = attr_type(op, "dtype", TYPE_I32);
    if (type != TYPE_I32 && type != TYPE_I64)
        op_refuse(op, "attribute 'dtype' must be int32 or int64");
    const expr samples = expr_index(g, attr_size(op, "sample_size", 1, 1));
    const struct nest map = map_begin(op, &(struct shape){3, {x->shape.dims[0], samples, classes}});
    const expr u = uniform(g, draw(g, read_key(op, false), &map.shape, map.at), x->type);
    /* A wait of 0 would let an impossible class win. */
    const expr wait = plus(g, times(g, expr_unary(g, OP_LOG1P, times(g, u, -1)), -1), 0x1p-34);
    const expr logit = load_wide(g, x, (expr[]){map.at[0], map.at[2]});
    struct value *noisy = nest_store(g, &map, expr_sub(g, logit, expr_unary(g, OP_LOG, wait)));

    const struct nest row = nest_along(g, NODE_REDUCE, &map.shape, 2);
    const expr score = expr_load(g, noisy, row.at);
    const expr loses = expr_less(g, score, node_accumulate(g, row.node, OP_MAX, score));
    const expr candidate = zero_unless(g, expr_not(g, loses), expr_cast(g, TYPE_I32, row.at[2]));
    const expr winner = node_accumulate(g, row.node, OP_MAX, candidate);
    return reduction_store(g, &row, false, expr_cast(g, type, winner));
}

/* A scalar input as a constant, if it is one. */
static expr read_setting(struct op *op, int i, unsigned types)
{
    const expr loaded = op_scalar(op, i, types);
    const expr known = value_element(op->g, op_input(op, i), 0);
    return known ? known : loaded;
}

/* The share of elements that are dropped: 0 at inference. */
static expr read_ratio(struct op *op, enum dtype type)
{
    struct graph *g = op->g;
    if (op->opset < 12) {
        const float ratio = attr_float(op, "ratio", 0.5F);
        return expr_number(g, type, op->opset < 7 && !attr_flag(op, "is_test", false) ? ratio : 0);
    }
    const expr training = op_has_input(op, 2) ? read_setting(op, 2, BOOLS) : expr_bool(g, false);
    const expr ratio = op_has_input(op, 1) ? expr_cast(g, type, read_setting(op, 1, FLOATS))
                                           : expr_number(g, type, 0.5);
    return zero_unless(g, training, ratio);
}

static struct value *lower_dropout(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    attr_ignore(op, "seed"); /* unless it draws */
    const expr ratio = read_ratio(op, dtype_for_arithmetic(x->type));
    const bool keeps_all = expr_is(ratio, 0);
    struct nest map = map_begin(op, &x->shape);
    const expr kept =
        keeps_all
            ? expr_bool(g, true)
            : expr_less_equal(g, ratio,
                              uniform(g, draw(g, read_key(op, true), &map.shape, map.at), x->type));
    struct value *mask = nest_store_as(g, &map, op->opset < 10 ? x->type : TYPE_BOOL, kept);
    op_set_output(op, 1, mask);
    if (keeps_all)
        return x;
    map = map_begin(op, &x->shape);
    const expr scaled = divide(g, load_wide(g, x, map.at), plus(g, times(g, ratio, -1), 1));
    const expr y = zero_unless(g, expr_cast(g, TYPE_BOOL, expr_load(g, mask, map.at)), scaled);
    return nest_store_as(g, &map, x->type, y);
}

const struct op_row random_ops[] = {
    {"Bernoulli", 15, 1, 1, FLOATS, lower_bernoulli, 0},
    {"Dropout", 6, 1, 1, FLOATS, lower_dropout, 0},
    {"Dropout", 12, 1, 3, FLOATS, lower_dropout, 0},
    {"Multinomial", 7, 1, 1, FLOATS, lower_multinomial, 0},
    {"RandomNormal", 1, 0, 0, ANY_TYPE, lower_random, NORMAL},
    {"RandomNormalLike", 1, 1, 1, ANY_TYPE, lower_random, NORMAL},
    {"RandomUniform", 1, 0, 0, ANY_TYPE, lower_random, UNIFORM},
    {"RandomUniformLike", 1, 1, 1, ANY_TYPE, lower_random, UNIFORM},
    {0},
};
