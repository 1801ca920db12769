/* How OpenCL C spells types, literals and operators. Only OpenCL 1.1 is used, and no builtin that
 * takes a pointer: those abort some drivers. */
#include "codegen/source/internal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The narrow types are held in registers as the type that their arithmetic happens in. */
static const char *const c_types[TYPE_COUNT] = {
    [TYPE_INDEX] = "long", [TYPE_BOOL] = "bool", [TYPE_I8] = "char",   [TYPE_I16] = "short",
    [TYPE_I32] = "int",    [TYPE_I64] = "long",  [TYPE_U8] = "uchar",  [TYPE_U16] = "ushort",
    [TYPE_U32] = "uint",   [TYPE_U64] = "ulong", [TYPE_F32] = "float", [TYPE_F64] = "double",
};

const char *register_type(struct kernel *k, enum dtype type)
{
    k->launch->needs_double |= type == TYPE_F64;
    return c_types[dtype_for_arithmetic(type)];
}

const char *memory_type(struct kernel *k, enum dtype type)
{
    if (type == TYPE_BOOL || is_encoded(type))
        return dtype_size(type) == 1 ? "uchar" : "ushort";
    return register_type(k, type);
}

const char *width_suffix(struct kernel *k, int width)
{
    return width > 1 ? kernel_format(k, "%d", width) : "";
}

static const char *real_literal(struct kernel *k, double x, bool is_double)
{
    if (!isfinite(x))
        return kernel_format(k, "(%s%s%s)", is_double ? "(double)" : "", x < 0 ? "-" : "",
                             isnan(x) ? "NAN" : "INFINITY");
    const char *digits = kernel_format(k, is_double ? "%.17g" : "%.9g", x);
    const char *text =
        kernel_format(k, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", is_double ? "" : "f");
    return signbit(x) ? kernel_format(k, "(%s)", text) : text;
}

const char *literal(struct kernel *k, expr e)
{
    const int64_t x = e->constant.i;
    k->launch->needs_double |= e->type == TYPE_F64;
    if (dtype_is_float(e->type))
        return real_literal(k, e->constant.f, e->type == TYPE_F64);
    if (e->type == TYPE_U64 || e->type == TYPE_U32)
        return kernel_format(k, "%" PRIu64 "%s", (uint64_t)x, e->type == TYPE_U64 ? "UL" : "U");
    if (x == INT64_MIN || x == INT32_MIN)
        return x == INT64_MIN ? "LONG_MIN" : "INT_MIN";
    const char *suffix = x > INT32_MAX || x < INT32_MIN ? "L" : "";
    return kernel_format(k, x < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", x, suffix);
}

/* In a pattern, A and B are the operands, and U is an unsigned type at least as wide. */
static const char *const common_patterns[OP_COUNT] = {
    [OP_LESS] = "A < B", [OP_LESS_EQUAL] = "A <= B", [OP_EQUAL] = "A == B",
    [OP_AND] = "A & B",  [OP_OR] = "A | B",          [OP_XOR] = "A ^ B",
};

static const char *const float_patterns[OP_COUNT] = {
    [OP_ADD] = "A + B",
    [OP_SUB] = "A - B",
    [OP_MUL] = "A * B",
    [OP_DIV] = "A / B",
    [OP_REM] = "fmod(A, B)",
    [OP_MIN] = "(B < A || B != B) ? B : A",
    [OP_MAX] = "(B > A || B != B) ? B : A",
    [OP_POW] = "pow(A, B)",
    [OP_AT_MOST] = "fmin(A, B)",
    [OP_AT_LEAST] = "fmax(A, B)",
    [OP_FUSED_ADD] = "A + B",
    [OP_EXACT_DIV] = "A / B", /* of doubles */
    [OP_EXACT_SQRT] = "sqrt(A)",
    [OP_NEG] = "-A",
    [OP_ABS] = "fabs(A)",
    [OP_ROUND] = "rint(A)",
};

/* Signed overflow and division by zero are undefined in C, so both are avoided. */
static const char *const signed_patterns[OP_COUNT] = {
    [OP_DIV] = "B == 0 ? 0 : B == -1 ? -(U)A : (U)(A / B)",
    [OP_REM] = "B == 0 || B == -1 ? 0 : A % B",
    [OP_FLOOR_DIV] =
        "B == 0 ? 0 : B == -1 ? -(U)A : (U)(A / B - (A % B != 0 && (A < 0) != (B < 0)))",
    [OP_FLOOR_MOD] = "B == 0 || B == -1 ? 0 : A % B + (A % B != 0 && (A < 0) != (B < 0) ? B : 0)",
    [OP_ABS] = "abs(A)",
};

/* C is the helper that compares longs. */
static const char *const long_patterns[OP_COUNT] = {
    [OP_LESS] = "C(A, B)",
    [OP_LESS_EQUAL] = "!C(B, A)",
    [OP_MIN] = "C(B, A) ? B : A",
    [OP_MAX] = "C(A, B) ? B : A",
    [OP_FLOOR_DIV] =
        "B == 0 ? 0 : B == -1 ? -(U)A : (U)(A / B - (A % B != 0 && C(A, 0) != C(B, 0)))",
    [OP_FLOOR_MOD] = "B == 0 || B == -1 ? 0 : A % B + (A % B != 0 && C(A, 0) != C(B, 0) ? B : 0)",
};

static const char *const integer_patterns[OP_COUNT] = {
    [OP_ADD] = "(U)A + (U)B",
    [OP_SUB] = "(U)A - (U)B",
    [OP_MUL] = "(U)A * (U)B",
    [OP_DIV] = "B == 0 ? 0 : A / B",
    [OP_REM] = "B == 0 ? 0 : A % B",
    [OP_FLOOR_DIV] = "B == 0 ? 0 : A / B",
    [OP_FLOOR_MOD] = "B == 0 ? 0 : A % B",
    [OP_MIN] = "B < A ? B : A",
    [OP_MAX] = "B > A ? B : A",
    [OP_SHIFT_LEFT] = "B < 8 * sizeof(U) ? (U)A << B : 0",
    [OP_SHIFT_RIGHT] = "B < 8 * sizeof(U) ? (U)A >> B : 0",
    [OP_NOT] = "~A",
    [OP_NEG] = "-(U)A",
    [OP_ABS] = "A",
};

static const char *find_pattern(struct kernel *k, enum expr_op op, enum dtype type)
{
    if (type == TYPE_I64 && long_patterns[op])
        return long_patterns[op];
    if (common_patterns[op])
        return common_patterns[op];
    if (dtype_is_float(type))
        return float_patterns[op] ? float_patterns[op] : kernel_format(k, "%s(A)", op_name(op));
    if (type == TYPE_BOOL && op == OP_NOT)
        return "!A";
    return !dtype_is_unsigned(type) && signed_patterns[op] ? signed_patterns[op]
                                                           : integer_patterns[op];
}

const char *operator_text(struct kernel *k, enum expr_op op, enum dtype type, const char *a,
                          const char *b)
{
    struct writer text = {.arena = &k->arena};
    for (const char *c = find_pattern(k, op, type); *c; c++) {
        if (*c == 'A' || *c == 'B')
            writer_append(&text, *c == 'A' ? a : b);
        else if (*c == 'C')
            writer_append(&text, use_helper(k, HELPER_LESS_LONG));
        else if (*c == 'U')
            writer_append(&text, dtype_size(type) == 8 ? "ulong" : "uint");
        else
            writer_append(&text, (char[]){*c, 0});
    }
    return writer_text(&text);
}

/* Keeps the low bits of an int, and extends the sign. */
static const char *masked_text(struct kernel *k, enum dtype to, const char *a)
{
    const int bits = dtype_bits(to);
    if (bits == 32)
        return a;
    if (dtype_is_unsigned(to))
        return kernel_format(k, "%s & %d", a, (1 << bits) - 1);
    const int sign = 1 << (bits - 1);
    return kernel_format(k, "((%s & %d) ^ %d) - %d", a, 2 * sign - 1, sign, sign);
}

static const char *wrap_text(struct kernel *k, enum dtype to, const char *a)
{
    if (dtype_bits(to) >= 8)
        return kernel_format(k, "(%s)%s", register_type(k, to), a);
    return masked_text(k, to, kernel_format(k, "(int)%s", a));
}

/* `width` is what follows a vector type's name. A range that floats hold exactly is clamped in
 * them, which is much less code than a driver's saturating conversion. */
static const char *truncation_text(struct kernel *k, enum dtype to, enum dtype from,
                                   const char *width, const char *a)
{
    const char *number = kernel_format(k, "%s == %s ? %s : 0", a, a, a);
    if (dtype_bits(to) >= 32)
        return kernel_format(k, "convert_%s%s_sat(%s)", register_type(k, to), width, number);
    return kernel_format(k, "convert_int%s(clamp(%s, %s, %s))", width, number,
                         real_literal(k, (double)dtype_lowest(to).i, from == TYPE_F64),
                         real_literal(k, (double)dtype_highest(to).i, from == TYPE_F64));
}

const char *cast_text(struct kernel *k, enum dtype to, enum dtype from, const char *a)
{
    if (to == TYPE_BOOL)
        return kernel_format(k, "%s != 0", a);
    if (dtype_is_float(from) && !dtype_is_float(to))
        return truncation_text(k, to, from, "", a);
    if (!dtype_is_float(to))
        return to == TYPE_INDEX ? a : wrap_text(k, to, a);
    if (!is_encoded(to))
        return kernel_format(k, "(%s)%s", register_type(k, to), a);
    const char *single = from == TYPE_F64
                             ? kernel_format(k, "%s(%s)", use_helper(k, HELPER_ROUND_TO_ODD), a)
                             : kernel_format(k, "(float)%s", a);
    if (to == TYPE_F16)
        return widen_text(k, 1, narrow_text(k, 1, single));
    return decode_text(k, to, encode_text(k, to, single));
}

const char *bitcast_text(struct kernel *k, enum dtype to, enum dtype from, const char *a)
{
    if (dtype_bits(to) >= 32)
        return kernel_format(k, "as_%s((%s)%s)", register_type(k, to), register_type(k, from), a);
    const char *bits = encode_text(k, from, a);
    if (!is_encoded(to))
        return wrap_text(k, to, bits);
    return decode_text(k, to, kernel_format(k, "(%s)%s", memory_type(k, to), bits));
}

bool has_integer_vector_operator(enum expr_op op)
{
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_MIN || op == OP_MAX ||
           op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_SHIFT_RIGHT;
}

const char *integer_vector_text(struct kernel *k, enum expr_op op, enum dtype type, int width,
                                const char *a, const char *b)
{
    if (op == OP_SHIFT_RIGHT)
        return kernel_format(k, "%s >> min(%s, (int%d)(31))", a, b, width);
    if (op > OP_MUL)
        return operator_text(k, op, type, a, b);
    const char *exact = operator_text(k, op, TYPE_F32, kernel_format(k, "as_uint%d(%s)", width, a),
                                      kernel_format(k, "as_uint%d(%s)", width, b));
    return masked_text(k, type, kernel_format(k, "as_int%d(%s)", width, exact));
}

const char *vector_cast_text(struct kernel *k, enum dtype to, enum dtype from, int width,
                             const char *a)
{
    if (dtype_is_float(to) && !dtype_is_float(from))
        a = kernel_format(k, "convert_float%d(%s)", width, a);
    if (dtype_is_float(to))
        return to == TYPE_F16 ? widen_text(k, width, narrow_text(k, width, a)) : a;
    if (dtype_is_float(from))
        return truncation_text(k, to, from, kernel_format(k, "%d", width), a);
    return masked_text(k, to, a);
}
