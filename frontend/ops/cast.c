/* Conversions between element types. */
#include "frontend/ops/common/quantisation.h"

#include <math.h>

enum {
    F32_FRACTION_BITS = 23,
    F32_SMALLEST_NORMAL = 1 << F32_FRACTION_BITS,
    F32_INFINITY = 0x7f800000,
    E8M0_NAN = 255
};

/* On the bits, because the smallest power is a denormal f32, which a device may take for 0. */
static expr cast_to_power(struct graph *g, expr x, bool saturates, int round_mode)
{
    static const int carries[] = {F32_SMALLEST_NORMAL - 1, 0, F32_SMALLEST_NORMAL / 2};
    const expr word = expr_bitcast(g, TYPE_I32, expr_cast(g, TYPE_F32, x));
    const expr bits = expr_and(g, word, number_like(g, word, INT32_MAX));
    /* As if exponent 0 had a leading 1 like the others; negative below the smallest power. */
    const expr normal = expr_select(g, at_least(g, bits, F32_SMALLEST_NORMAL), bits,
                                    plus(g, times(g, bits, 2), -F32_SMALLEST_NORMAL));
    const expr bounded =
        clamp(g, normal, number_like(g, bits, 0), number_like(g, bits, F32_INFINITY));
    const expr code =
        divide(g, plus(g, bounded, carries[round_mode]), number_like(g, bits, F32_SMALLEST_NORMAL));
    const expr is_kept =
        saturates ? expr_not(g, at_least(g, bits, F32_INFINITY + 1)) : at_least(g, normal, 0);
    const expr kept = expr_min(g, code, number_like(g, code, E8M0_NAN - saturates));
    const expr result = expr_select(g, is_kept, kept, number_like(g, code, E8M0_NAN));
    return expr_bitcast(g, TYPE_F8E8M0, expr_cast(g, TYPE_U8, result));
}

/* ONNX leaves open what a float outside the range becomes. PyTorch and ONNX Runtime go through a
 * signed integer of 32 or 64 bits, and keep its low bits. */
static expr cast_to_integer(struct graph *g, enum dtype type, expr x)
{
    const bool is_narrow = dtype_bits(type) < 32 || type == TYPE_I32;
    const expr low_bits = expr_cast(g, type, expr_cast(g, is_narrow ? TYPE_I32 : TYPE_I64, x));
    if (type != TYPE_U64)
        return low_bits;
    return expr_select(g, at_least(g, widen(g, x), 0), expr_cast(g, type, x), low_bits);
}

static expr convert(struct op *op, enum dtype type, expr x)
{
    struct graph *g = op->g;
    const bool saturates = attr_flag(op, "saturate", true);
    const int round_mode = attr_choice(op, "round_mode", "up|down|nearest");
    if (type == TYPE_F8E8M0)
        return cast_to_power(g, x, saturates, round_mode);
    if (saturates && op->opset < 24 && dtype_format(type)->specials == SPECIALS_UNSIGNED_ZERO) {
        const expr wide = x->type == TYPE_F64 ? x : expr_cast(g, TYPE_F32, x);
        return expr_select(g, equals(g, expr_unary(g, OP_ABS, wide), INFINITY),
                           expr_number(g, type, NAN), cast_saturating(g, type, x));
    }
    if (saturates && (FLOAT8S & 1U << type))
        return cast_saturating(g, type, x);
    if (dtype_is_float(x->type) && ((INTEGERS | SMALL_INTEGERS) & 1U << type))
        return cast_to_integer(g, type, x);
    return expr_cast(g, type, x);
}

static enum dtype target_type(struct op *op)
{
    if (op_input(op, 0)->labels) {
        if (attr_int(op, "to", 0) != ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
            op_refuse(op, "strings cannot be read as numbers; map them with LabelEncoder");
        return op_input(op, 0)->type;
    }
    if (op->input_count == 2)
        return op_input(op, 1)->type;
    attr_expect(op, "to");
    return attr_type(op, "to", TYPE_F32);
}

static struct value *lower_cast(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const enum dtype type = target_type(op);
    if (type == x->type) {
        attr_ignore(op, "saturate");
        attr_ignore(op, "round_mode");
        return x;
    }
    const struct nest map = map_begin(op, &x->shape);
    map.node->rounds = type == TYPE_F16;
    return nest_store(g, &map, convert(op, type, expr_load(g, x, map.at)));
}

static struct value *lower_bit_cast(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const enum dtype type = target_type(op);
    if (dtype_bits(type) == 6)
        op_refuse(op, "it does not take 6-bit floats; use Cast to convert values");
    if (dtype_bits(type) != dtype_bits(x->type))
        op_refuse(op, "%s has %d bits, but %s has %d; use Cast to convert values",
                  dtype_name(x->type), dtype_bits(x->type), dtype_name(type), dtype_bits(type));
    /* Folding goes through doubles, which would change a signalling NaN. */
    if (x->data && dtype_bits(type) > 8)
        return graph_add_constant(g, type, &x->shape, x->data);
    const struct nest map = map_begin(op, &x->shape);
    const expr element = expr_load(g, x, map.at);
    const expr bits = x->type == TYPE_BOOL ? expr_cast(g, TYPE_U8, element) : element;
    return nest_store_as(g, &map, type, expr_bitcast(g, type == TYPE_BOOL ? TYPE_U8 : type, bits));
}

const struct op_row cast_ops[] = {
    {"BitCast", 26, 1, 1, ANY_TYPE, lower_bit_cast, 0},
    {"Cast", 6, 1, 1, ANY_TYPE, lower_cast, 0},
    {"CastLike", 15, 2, 2, ANY_TYPE, lower_cast, 0},
    {0},
};
