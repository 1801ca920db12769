/* Arithmetic, comparison and logic, element by element. */
#include "frontend/lowering/op.h"

#include <math.h>

/* Flags beside the expr_op in a row's variant. */
enum {
    SWAPPED = 1 << 8, /* a > b is b < a */
    AVERAGED = 1 << 9
};

/* A map over the broadcast shape of all the inputs, and each input's element. */
struct operands {
    struct nest map;
    expr *x;
};

/* Before opset 7, the second operand of two could be aligned with any axis of the first. */
static struct value *align_legacy_operand(struct op *op, struct value *b, int rank)
{
    attr_flag(op, "broadcast", false);
    if (!attr_present(op, "axis"))
        return b;
    struct shape shape = b->shape;
    for (int d = attr_axis(op, 0, rank) + shape.rank; d < rank; d++)
        shape_append(op, &shape, expr_index(op->g, 1));
    return reshape_value(op, b, &shape);
}

static struct operands load_operands(struct op *op)
{
    struct shape shape = op_input(op, 0)->shape;
    if (op->opset < 7 && op->input_count == 2)
        op->inputs[1] = align_legacy_operand(op, op_input(op, 1), shape.rank);
    for (int i = 1; i < op->input_count; i++)
        shape = broadcast_shapes(op, &shape, &op_input(op, i)->shape);
    struct operands in = {map_begin(op, &shape),
                          arena_array(op->g->arena, (size_t)op->input_count, sizeof(expr))};
    for (int i = 0; i < op->input_count; i++)
        in.x[i] = broadcast_load(op, op->inputs[i], &shape, in.map.at);
    return in;
}

static struct operands load_alike_operands(struct op *op)
{
    for (int i = 1; i < op->input_count; i++)
        op_input_alike(op, i);
    return load_operands(op);
}

static struct value *lower_unary(struct graph *g, struct op *op)
{
    const struct operands in = load_operands(op);
    return nest_store(g, &in.map, expr_unary(g, op->variant, in.x[0]));
}

static struct value *lower_reciprocal(struct graph *g, struct op *op)
{
    const struct operands in = load_operands(op);
    return nest_store(g, &in.map, divide(g, number_like(g, in.x[0], 1), in.x[0]));
}

static struct value *lower_sign(struct graph *g, struct op *op)
{
    const struct operands in = load_operands(op);
    const expr x = in.x[0];
    const expr zero = number_like(g, x, 0);
    const expr not_positive = expr_select(g, expr_less(g, x, zero), number_like(g, x, -1), x);
    return nest_store(g, &in.map,
                      expr_select(g, expr_less(g, zero, x), number_like(g, x, 1), not_positive));
}

static struct value *lower_is_nan(struct graph *g, struct op *op)
{
    const struct operands in = load_operands(op);
    return nest_store(g, &in.map, is_nan(g, in.x[0]));
}

static struct value *lower_is_inf(struct graph *g, struct op *op)
{
    const struct operands in = load_operands(op);
    expr found = expr_bool(g, false);
    if (attr_flag(op, "detect_negative", true))
        found = expr_or(g, found, equals(g, widen(g, in.x[0]), -INFINITY));
    if (attr_flag(op, "detect_positive", true))
        found = expr_or(g, found, equals(g, widen(g, in.x[0]), INFINITY));
    return nest_store(g, &in.map, found);
}

static struct value *lower_binary(struct graph *g, struct op *op)
{
    const struct operands in = load_alike_operands(op);
    const int first = op->variant & SWAPPED ? 1 : 0;
    return nest_store(g, &in.map,
                      expr_binary(g, op->variant & ~SWAPPED, in.x[first], in.x[1 - first]));
}

/* The remainder that has the divisor's sign, also where it is zero. */
static expr floored_remainder(struct graph *g, expr x, expr divisor)
{
    const expr rest = expr_binary(g, OP_REM, x, divisor);
    const expr is_positive = at_least(g, divisor, 0);
    const expr zero = expr_select(g, is_positive, number_like(g, x, 0), number_like(g, x, -0.0));
    const expr moved = expr_select(g, expr_equal(g, at_least(g, rest, 0), is_positive), rest,
                                   expr_add(g, rest, divisor));
    return expr_select(g, equals(g, rest, 0), zero, moved);
}

static struct value *lower_mod(struct graph *g, struct op *op)
{
    const enum dtype type = op_input(op, 0)->type;
    const bool truncates = attr_flag(op, "fmod", false);
    const struct operands in = load_alike_operands(op);
    if (truncates || !dtype_is_float(type))
        return nest_store(g, &in.map,
                          expr_binary(g, truncates ? OP_REM : OP_FLOOR_MOD, in.x[0], in.x[1]));
    const expr rest = floored_remainder(g, widen(g, in.x[0]), widen(g, in.x[1]));
    return nest_store_as(g, &in.map, type, rest);
}

/* The IR shifts only unsigned numbers. A negative count becomes one beyond the width. */
static expr shift(struct graph *g, enum expr_op how, expr x, expr count)
{
    if (dtype_is_unsigned(x->type))
        return expr_binary(g, how, x, count);
    const enum dtype type = x->type - TYPE_I8 + TYPE_U8;
    /* Inverting a negative number before and after fills it with ones from the left. */
    const expr is_inverted =
        how == OP_SHIFT_RIGHT ? expr_not(g, at_least(g, x, 0)) : expr_bool(g, false);
    const expr bits = expr_cast(g, type, expr_select(g, is_inverted, expr_not(g, x), x));
    const expr y = expr_cast(g, x->type, expr_binary(g, how, bits, expr_cast(g, type, count)));
    return expr_select(g, is_inverted, expr_not(g, y), y);
}

static struct value *lower_bit_shift(struct graph *g, struct op *op)
{
    attr_expect(op, "direction");
    const enum expr_op how =
        attr_choice(op, "direction", "LEFT|RIGHT") == 1 ? OP_SHIFT_RIGHT : OP_SHIFT_LEFT;
    const struct operands in = load_alike_operands(op);
    return nest_store(g, &in.map, shift(g, how, in.x[0], in.x[1]));
}

/* Exact, by squaring. Only 0, 1 and -1 survive an exponent beyond six bits or below zero. */
static expr integer_power(struct graph *g, expr base, expr exponent)
{
    const expr one = number_like(g, base, 1);
    const expr parity = expr_binary(g, OP_AND, exponent, number_like(g, exponent, 1));
    const expr usable =
        expr_and(g, at_least(g, exponent, 0), expr_not(g, at_least(g, exponent, 64)));
    const expr bits = expr_select(g, usable, exponent, plus(g, parity, 62));
    expr result = one;
    expr square = base;
    for (int bit = 1; bit < 64; bit *= 2) {
        const expr masked = expr_binary(g, OP_AND, bits, number_like(g, bits, bit));
        result = expr_select(g, equals(g, masked, 0), result, expr_mul(g, result, square));
        square = expr_mul(g, square, square);
    }
    const expr is_unit = expr_equal(g, expr_unary(g, OP_ABS, base), one);
    return expr_select(g, expr_or(g, at_least(g, exponent, 0), is_unit), result,
                       number_like(g, base, 0));
}

static expr power(struct graph *g, expr base, expr exponent)
{
    if (dtype_is_float(base->type))
        return expr_binary(g, OP_POW, widen(g, base),
                           expr_cast(g, dtype_for_arithmetic(base->type), exponent));
    const expr exact = integer_power(g, base, expr_cast(g, TYPE_I64, exponent));
    if (!dtype_is_float(exponent->type))
        return exact;
    /* A device's pow() may fall just short of a whole result, which truncation would magnify. */
    const expr real = power(g, expr_cast(g, TYPE_F64, base), exponent);
    return expr_select(g, expr_equal(g, expr_unary(g, OP_FLOOR, exponent), exponent), exact,
                       expr_cast(g, base->type, real));
}

static struct value *lower_pow(struct graph *g, struct op *op)
{
    op_input_of(op, 1, NUMBERS);
    const struct operands in = load_operands(op);
    return nest_store_as(g, &in.map, in.x[0]->type, power(g, in.x[0], in.x[1]));
}

/* From left to right while the list is short; by halves after that, to keep the depth small. */
static expr fold(struct graph *g, enum expr_op how, const expr *x, int count)
{
    if (count == 1)
        return widen(g, x[0]);
    const int left = count <= 16 ? count - 1 : count / 2;
    const expr first = fold(g, how, x, left);
    return expr_binary(g, how, first, fold(g, how, x + left, count - left));
}

static struct value *lower_variadic(struct graph *g, struct op *op)
{
    const struct operands in = load_alike_operands(op);
    expr result = fold(g, op->variant & ~AVERAGED, in.x, op->input_count);
    if (op->variant & AVERAGED)
        result = divide(g, result, expr_index(g, op->input_count));
    return nest_store_as(g, &in.map, in.x[0]->type, result);
}

static struct value *lower_where(struct graph *g, struct op *op)
{
    op_input_of(op, 2, 1U << op_input(op, 1)->type);
    const struct operands in = load_operands(op);
    return nest_store(g, &in.map, expr_select(g, in.x[0], in.x[1], in.x[2]));
}

const struct op_row elementwise_ops[] = {
    {"Abs", 6, 1, 1, NUMBERS, lower_unary, OP_ABS},
    {"Acos", 7, 1, 1, FLOATS, lower_unary, OP_ACOS},
    {"Acosh", 9, 1, 1, FLOATS, lower_unary, OP_ACOSH},
    {"Add", 6, 2, 2, NUMBERS, lower_binary, OP_ADD},
    {"And", 1, 2, 2, BOOLS, lower_binary, OP_AND},
    {"Asin", 7, 1, 1, FLOATS, lower_unary, OP_ASIN},
    {"Asinh", 9, 1, 1, FLOATS, lower_unary, OP_ASINH},
    {"Atan", 7, 1, 1, FLOATS, lower_unary, OP_ATAN},
    {"Atanh", 9, 1, 1, FLOATS, lower_unary, OP_ATANH},
    {"BitShift", 11, 2, 2, INTEGERS, lower_bit_shift, 0},
    {"BitwiseAnd", 18, 2, 2, INTEGERS, lower_binary, OP_AND},
    {"BitwiseNot", 18, 1, 1, INTEGERS, lower_unary, OP_NOT},
    {"BitwiseOr", 18, 2, 2, INTEGERS, lower_binary, OP_OR},
    {"BitwiseXor", 18, 2, 2, INTEGERS, lower_binary, OP_XOR},
    {"Ceil", 6, 1, 1, FLOATS, lower_unary, OP_CEIL},
    {"Cos", 7, 1, 1, FLOATS, lower_unary, OP_COS},
    {"Cosh", 9, 1, 1, FLOATS, lower_unary, OP_COSH},
    {"Div", 6, 2, 2, NUMBERS, lower_binary, OP_DIV},
    {"Equal", 1, 2, 2, ANY_TYPE, lower_binary, OP_EQUAL},
    {"Erf", 9, 1, 1, FLOATS, lower_unary, OP_ERF},
    {"Exp", 6, 1, 1, FLOATS, lower_unary, OP_EXP},
    {"Expm1", 29, 1, 1, FLOATS, lower_unary, OP_EXPM1},
    {"Floor", 6, 1, 1, FLOATS, lower_unary, OP_FLOOR},
    {"Greater", 1, 2, 2, NUMBERS, lower_binary, OP_LESS | SWAPPED},
    {"GreaterOrEqual", 12, 2, 2, NUMBERS, lower_binary, OP_LESS_EQUAL | SWAPPED},
    {"IsInf", 10, 1, 1, FLOATS | FLOAT8S, lower_is_inf, 0},
    {"IsNaN", 9, 1, 1, FLOATS | FLOAT8S, lower_is_nan, 0},
    {"Less", 1, 2, 2, NUMBERS, lower_binary, OP_LESS},
    {"LessOrEqual", 12, 2, 2, NUMBERS, lower_binary, OP_LESS_EQUAL},
    {"Log", 6, 1, 1, FLOATS, lower_unary, OP_LOG},
    {"Log1p", 29, 1, 1, FLOATS, lower_unary, OP_LOG1P},
    {"Max", 6, 1, VARIADIC, NUMBERS, lower_variadic, OP_MAX},
    {"Mean", 6, 1, VARIADIC, FLOATS, lower_variadic, OP_ADD | AVERAGED},
    {"Min", 6, 1, VARIADIC, NUMBERS, lower_variadic, OP_MIN},
    {"Mod", 10, 2, 2, NUMBERS, lower_mod, 0},
    {"Mul", 6, 2, 2, NUMBERS, lower_binary, OP_MUL},
    {"Neg", 6, 1, 1, FLOATS | SIGNED, lower_unary, OP_NEG},
    {"Not", 1, 1, 1, BOOLS, lower_unary, OP_NOT},
    {"Or", 1, 2, 2, BOOLS, lower_binary, OP_OR},
    {"Pow", 1, 2, 2, FLOATS | SIGNED, lower_pow, 0},
    {"Reciprocal", 6, 1, 1, FLOATS, lower_reciprocal, 0},
    {"Round", 11, 1, 1, FLOATS, lower_unary, OP_ROUND},
    {"Sign", 9, 1, 1, NUMBERS, lower_sign, 0},
    {"Sin", 7, 1, 1, FLOATS, lower_unary, OP_SIN},
    {"Sinh", 9, 1, 1, FLOATS, lower_unary, OP_SINH},
    {"Sqrt", 6, 1, 1, FLOATS, lower_unary, OP_SQRT},
    {"Sub", 6, 2, 2, NUMBERS, lower_binary, OP_SUB},
    {"Sum", 6, 1, VARIADIC, NUMBERS, lower_variadic, OP_ADD},
    {"Tan", 7, 1, 1, FLOATS, lower_unary, OP_TAN},
    {"Tanh", 6, 1, 1, FLOATS, lower_unary, OP_TANH},
    {"Where", 9, 3, 3, BOOLS, lower_where, 0},
    {"Xor", 1, 2, 2, BOOLS, lower_binary, OP_XOR},
    {0},
};
