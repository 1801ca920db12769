/* DequantizePacked: the block formats of GGUF. Each is a formula for one element of a block, so a
 * product unpacks its weights as it reads them. */
#include "frontend/ops/common/tables.h"

#include <string.h>

struct block {
    struct graph *g;
    struct value *bytes;
    expr start; /* the offset of its first byte */
    expr n;     /* the element's place in it */
};

/* A run of fields of a few bits. Successive ones take the lowest free bits of `stride` bytes in
 * turn; when those are full, the next `stride` bytes begin. */
struct fields {
    int offset;
    int bits;
    int stride;
};

static expr quotient(const struct block *b, expr x, int divisor)
{
    return expr_floor_div(b->g, x, expr_index(b->g, divisor));
}

static expr rest(const struct block *b, expr x, int divisor)
{
    return expr_floor_mod(b->g, x, expr_index(b->g, divisor));
}

/* As u32, like all the integers here. */
static expr byte_at(const struct block *b, int offset, expr index)
{
    const expr place = expr_offset(b->g, expr_add(b->g, b->start, index), offset);
    return expr_cast(b->g, TYPE_U32, expr_load(b->g, b->bytes, &place));
}

static expr bits_of(struct graph *g, expr x, expr first, int count)
{
    const expr shifted = expr_binary(g, OP_SHIFT_RIGHT, x, expr_cast(g, TYPE_U32, first));
    return expr_and(g, shifted, number_like(g, x, (1 << count) - 1));
}

static expr field(const struct block *b, struct fields run, expr n)
{
    struct graph *g = b->g;
    const expr layer = quotient(b, n, run.stride);
    const int layers = 8 / run.bits;
    const expr index =
        expr_add(g, expr_scale(g, quotient(b, layer, layers), run.stride), rest(b, n, run.stride));
    return bits_of(g, byte_at(b, run.offset, index),
                   expr_scale(g, rest(b, layer, layers), run.bits), run.bits);
}

/* A number whose low and high bits lie in two runs. */
static expr split_field(const struct block *b, struct fields low, struct fields high, expr n)
{
    return expr_add(b->g, field(b, low, n), times(b->g, field(b, high, n), 1 << low.bits));
}

static expr stored_float(const struct block *b, enum dtype type, int offset)
{
    struct graph *g = b->g;
    expr word = expr_number(g, TYPE_U32, 0);
    for (int i = (int)dtype_size(type) - 1; i >= 0; i--)
        word = expr_add(g, times(g, word, 256), byte_at(b, offset, expr_index(g, i)));
    return widen(g, expr_bitcast(g, type, type == TYPE_F16 ? expr_cast(g, TYPE_U16, word) : word));
}

static expr half_at(const struct block *b, int offset)
{
    return stored_float(b, TYPE_F16, offset);
}

/* scale * (code - zero) */
static expr scaled(const struct block *b, expr scale, expr code, int zero)
{
    const expr centred = plus(b->g, expr_cast(b->g, TYPE_I32, code), -zero);
    return expr_mul(b->g, scale, expr_cast(b->g, TYPE_F32, centred));
}

static expr signed_byte(const struct block *b, int offset, expr index)
{
    return expr_cast(b->g, TYPE_I8, byte_at(b, offset, index));
}

static expr level_of(const struct block *b, const int8_t levels[16], expr code)
{
    return look_up(b->g, make_vector(b->g, TYPE_I8, 16, levels, TYPE_I8), code);
}

static expr nibble(const struct block *b, int offset)
{
    return field(b, (struct fields){offset, 4, 16}, b->n);
}

static expr five_bits(const struct block *b, int offset)
{
    return split_field(b, (struct fields){offset + 4, 4, 16}, (struct fields){offset, 1, 1}, b->n);
}

static expr q4_0(const struct block *b)
{
    return scaled(b, half_at(b, 0), nibble(b, 2), 8);
}

static expr q4_1(const struct block *b)
{
    return expr_add(b->g, scaled(b, half_at(b, 0), nibble(b, 4), 0), half_at(b, 2));
}

static expr q5_0(const struct block *b)
{
    return scaled(b, half_at(b, 0), five_bits(b, 2), 16);
}

static expr q5_1(const struct block *b)
{
    return expr_add(b->g, scaled(b, half_at(b, 0), five_bits(b, 4), 0), half_at(b, 2));
}

static expr q8_0(const struct block *b)
{
    return scaled(b, half_at(b, 0), signed_byte(b, 2, b->n), 0);
}

static expr q8_1(const struct block *b)
{
    return scaled(b, half_at(b, 0), signed_byte(b, 4, b->n), 0);
}

static expr q8_k(const struct block *b)
{
    return scaled(b, stored_float(b, TYPE_F32, 0), signed_byte(b, 4, b->n), 0);
}

/* Each part of the block has a scale and a minimum, as multiples of the two halves at `offset`. */
static expr in_part(const struct block *b, int offset, expr scale, expr minimum, expr code)
{
    return expr_sub(b->g, scaled(b, scaled(b, half_at(b, offset), scale, 0), code, 0),
                    scaled(b, half_at(b, offset + 2), minimum, 0));
}

static expr q2_k(const struct block *b)
{
    struct graph *g = b->g;
    const expr both = byte_at(b, 0, quotient(b, b->n, 16));
    return in_part(b, 80, bits_of(g, both, expr_index(g, 0), 4),
                   bits_of(g, both, expr_index(g, 4), 4),
                   field(b, (struct fields){16, 2, 32}, b->n));
}

static expr q3_k(const struct block *b)
{
    const expr scale = split_field(b, (struct fields){96, 4, 8}, (struct fields){104, 2, 4},
                                   quotient(b, b->n, 16));
    const expr code = split_field(b, (struct fields){32, 2, 32}, (struct fields){0, 1, 32}, b->n);
    return scaled(b, scaled(b, half_at(b, 108), scale, 32), code, 4);
}

/* Eight scales (`which` is 0) and eight minima (1) of six bits share twelve bytes. The first four
 * of each have a byte, whose top bits go to the other four. */
static expr six_bits(const struct block *b, int which)
{
    struct graph *g = b->g;
    const expr part = quotient(b, b->n, 32);
    const expr own = byte_at(b, 4 + 4 * which, rest(b, part, 4));
    const expr low = bits_of(g, byte_at(b, 12, rest(b, part, 4)), expr_index(g, which ? 4 : 0), 4);
    const expr late = expr_add(g, low, times(g, bits_of(g, own, expr_index(g, 6), 2), 16));
    return expr_select(g, at_least(g, part, 4), late, bits_of(g, own, expr_index(g, 0), 6));
}

static expr q4_k(const struct block *b)
{
    const expr code = field(b, (struct fields){16, 4, 32}, b->n);
    return in_part(b, 0, six_bits(b, 0), six_bits(b, 1), code);
}

static expr q5_k(const struct block *b)
{
    const expr code = split_field(b, (struct fields){48, 4, 32}, (struct fields){16, 1, 32}, b->n);
    return in_part(b, 0, six_bits(b, 0), six_bits(b, 1), code);
}

static expr q6_k(const struct block *b)
{
    const expr scale = scaled(b, half_at(b, 208), signed_byte(b, 192, quotient(b, b->n, 16)), 0);
    const expr code = split_field(b, (struct fields){0, 4, 64}, (struct fields){128, 2, 32}, b->n);
    return scaled(b, scale, code, 32);
}

static const int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

static expr iq4_nl(const struct block *b)
{
    return scaled(b, half_at(b, 0), level_of(b, iq4_levels, nibble(b, 2)), 0);
}

static expr iq4_xs(const struct block *b)
{
    const expr scale =
        split_field(b, (struct fields){4, 4, 1}, (struct fields){2, 2, 1}, quotient(b, b->n, 32));
    return scaled(b, scaled(b, half_at(b, 0), scale, 32), level_of(b, iq4_levels, nibble(b, 8)), 0);
}

/* A byte is a fraction in base 3. There are three runs, of 32, 16 and 4 bytes. */
static expr tq1_0(const struct block *b)
{
    static const struct {
        int first, offset, stride;
    } runs[] = {{0, 0, 32}, {160, 32, 16}, {240, 48, 4}};
    struct graph *g = b->g;
    expr index = expr_index(g, 0);
    expr digit = index;
    for (int i = 0; i < COUNT_OF(runs); i++) {
        const expr is_reached = at_least(g, b->n, runs[i].first);
        const expr n = expr_offset(g, b->n, -runs[i].first);
        index = expr_select(g, is_reached,
                            expr_offset(g, rest(b, n, runs[i].stride), runs[i].offset), index);
        digit = expr_select(g, is_reached, quotient(b, n, runs[i].stride), digit);
    }
    expr fraction = byte_at(b, 0, index);
    for (int i = 1; i < 5; i++)
        fraction = expr_select(g, at_least(g, digit, i), times(g, fraction, 3), fraction);
    fraction = times(g, bits_of(g, fraction, expr_index(g, 0), 8), 3);
    return scaled(b, half_at(b, 52), bits_of(g, fraction, expr_index(g, 8), 2), 1);
}

static expr tq2_0(const struct block *b)
{
    return scaled(b, half_at(b, 64), field(b, (struct fields){0, 2, 32}, b->n), 1);
}

/* Twice the values of float4e2m1. */
static const int8_t fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* The scale is 2^(e - 128), of which the smallest two are denormal. */
static expr mxfp4(const struct block *b)
{
    struct graph *g = b->g;
    const expr e = byte_at(b, 0, expr_index(g, 0));
    const expr normal = times(g, expr_sub(g, e, number_like(g, e, 1)), 1 << 23);
    const expr bits = expr_select(g, at_least(g, e, 2), normal, times(g, plus(g, e, 1), 1 << 21));
    return scaled(b, expr_bitcast(g, TYPE_F32, bits), level_of(b, fp4_levels, nibble(b, 1)), 0);
}

/* Each 16 elements have a scale with four bits of exponent and three of fraction. */
static expr nvfp4(const struct block *b)
{
    struct graph *g = b->g;
    const expr e = byte_at(b, 0, quotient(b, b->n, 16));
    const expr fraction = bits_of(g, e, expr_index(g, 0), 3);
    const expr exponent = bits_of(g, e, expr_index(g, 3), 4);
    expr steps = expr_select(g, equals(g, exponent, 0), times(g, fraction, 2),
                             expr_binary(g, OP_SHIFT_LEFT, plus(g, fraction, 8), exponent));
    steps = zero_unless(g, expr_not(g, equals(g, e, 127)), steps);
    const expr level = level_of(b, fp4_levels, field(b, (struct fields){4, 4, 8}, b->n));
    return scaled(b, scaled(b, expr_number(g, TYPE_F32, 1.0 / 2048), steps, 0), level, 0);
}

static expr q1_0(const struct block *b)
{
    return scaled(b, half_at(b, 0), times(b->g, field(b, (struct fields){2, 1, 1}, b->n), 2), 1);
}

static expr q2_0(const struct block *b)
{
    return scaled(b, half_at(b, 0), field(b, (struct fields){2, 2, 1}, b->n), 1);
}

static const struct format {
    const char *name;
    int elements; /* in a block */
    int bytes;
    expr (*decode)(const struct block *b);
} formats[] = {
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
};

static const struct format *read_format(struct op *op)
{
    const char *name = attr_text(op, "format");
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    op_refuse(op,
              "format '%s' is not supported; quantise the weights to one that needs no codebook, "
              "such as gguf:q2_k or gguf:q4_k",
              name);
}

static struct value *lower_dequantise_packed(struct graph *g, struct op *op)
{
    const struct format *format = read_format(op);
    const enum dtype type = attr_type(op, "output_dtype", TYPE_F32);
    const struct ints dims = attr_ints(op, "shape");
    if (dims.count == 0 || !(FLOATS & 1U << type))
        op_refuse(op, "it needs a shape of at least one dimension, and a float 'output_dtype'");
    int64_t count = 0;
    op_check(op, count_elements(dims.items, (size_t)dims.count, &count, op->err));
    struct shape shape = {0};
    for (int d = 0; d < dims.count; d++)
        shape_append(op, &shape, expr_index(g, dims.items[d]));
    const expr length = expr_index(g, format->elements);
    op_divide_exactly(op, shape.dims[shape.rank - 1], length, "the last dimension");
    const struct shape stored = {1, {expr_index(g, count / format->elements * format->bytes)}};
    struct value *bytes = op_input_shaped(op, 0, ANY_TYPE, &stored);
    const struct nest map = map_begin(op, &shape);
    const expr offset = shape_flatten(g, &shape, map.at);
    const struct block block = {g, bytes,
                                expr_scale(g, expr_floor_div(g, offset, length), format->bytes),
                                expr_floor_mod(g, offset, length)};
    return nest_store_as(g, &map, type, format->decode(&block));
}

const struct op_row gguf_ops[] = {
    {"DequantizePacked", 29, 1, 1, 1 << TYPE_U8, lower_dequantise_packed, 0},
    {0},
};
