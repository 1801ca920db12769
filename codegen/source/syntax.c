/* How OpenCL C spells types, literals and operators. Only OpenCL 1.1 is used, and no builtin that
 * takes a pointer: those abort some drivers. */
#include "codegen/source/internal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *in_register;
    const char *in_memory;
} c_types[TYPE_COUNT] = {
    [TYPE_INDEX] = {"long", "long"},  [TYPE_BOOL] = {"bool", "uchar"},
    [TYPE_I8] = {"char", "char"},     [TYPE_I16] = {"short", "short"},
    [TYPE_I32] = {"int", "int"},      [TYPE_I64] = {"long", "long"},
    [TYPE_U8] = {"uchar", "uchar"},   [TYPE_U16] = {"ushort", "ushort"},
    [TYPE_U32] = {"uint", "uint"},    [TYPE_U64] = {"ulong", "ulong"},
    [TYPE_F16] = {"float", "ushort"}, [TYPE_BF16] = {"float", "ushort"},
    [TYPE_F32] = {"float", "float"},  [TYPE_F64] = {"double", "double"},
};

const char *register_type(struct kernel *k, enum dtype type)
{
    k->launch->needs_double |= type == TYPE_F64;
    return c_types[type].in_register;
}

const char *memory_type(struct kernel *k, enum dtype type)
{
    k->launch->needs_double |= type == TYPE_F64;
    return c_types[type].in_memory;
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
    [OP_ABS] = "A < 0 ? -(U)A : (U)A",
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
        else if (*c == 'U')
            writer_append(&text, dtype_size(type) == 8 ? "ulong" : "uint");
        else
            writer_append(&text, (char[]){*c, 0});
    }
    return writer_text(&text);
}

const char *decode_text(struct kernel *k, enum dtype type, const char *stored)
{
    if (dtype_for_arithmetic(type) == type)
        return stored;
    return kernel_format(k, "%s(%s)",
                         use_function(k, type == TYPE_F16 ? "decode_f16" : "decode_bf16"), stored);
}

const char *encode_text(struct kernel *k, enum dtype type, const char *a)
{
    if (dtype_for_arithmetic(type) == type)
        return a;
    return kernel_format(k, "%s(%s)",
                         use_function(k, type == TYPE_F16 ? "encode_f16" : "encode_bf16"), a);
}

const char *cast_text(struct kernel *k, enum dtype to, enum dtype from, const char *a)
{
    if (to == TYPE_BOOL)
        return kernel_format(k, "%s != 0", a);
    if (dtype_is_float(from) && !dtype_is_float(to))
        return kernel_format(k, "%s != %s ? 0 : convert_%s_sat(%s)", a, a, register_type(k, to), a);
    if (to == TYPE_INDEX)
        return a;
    const char *converted = kernel_format(k, "(%s)%s", register_type(k, to), a);
    return decode_text(k, to, encode_text(k, to, converted));
}
