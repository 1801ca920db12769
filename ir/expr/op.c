/* What each operator is called and what it computes. */
#include "ir/expr.h"

#include <math.h>

static const struct {
    const char *name;
    double (*function)(double);
} ops[OP_COUNT] = {
    [OP_CONST] = {"const", NULL},
    [OP_VAR] = {"var", NULL},
    [OP_SYMBOL] = {"symbol", NULL},
    [OP_ACC] = {"acc", NULL},
    [OP_LOAD] = {"load", NULL},
    [OP_CAST] = {"cast", NULL},
    [OP_BITCAST] = {"bitcast", NULL},
    [OP_SELECT] = {"select", NULL},
    [OP_CHECKED] = {"checked", NULL},
    [OP_ADD] = {"add", NULL},
    [OP_SUB] = {"sub", NULL},
    [OP_MUL] = {"mul", NULL},
    [OP_DIV] = {"div", NULL},
    [OP_REM] = {"rem", NULL},
    [OP_FLOOR_DIV] = {"floor_div", NULL},
    [OP_FLOOR_MOD] = {"floor_mod", NULL},
    [OP_MIN] = {"min", NULL},
    [OP_MAX] = {"max", NULL},
    [OP_POW] = {"pow", NULL},
    [OP_AT_MOST] = {"at_most", NULL},
    [OP_AT_LEAST] = {"at_least", NULL},
    [OP_FUSED_ADD] = {"fused_add", NULL},
    [OP_EXACT_DIV] = {"exact_div", NULL},
    [OP_AND] = {"and", NULL},
    [OP_OR] = {"or", NULL},
    [OP_XOR] = {"xor", NULL},
    [OP_SHIFT_LEFT] = {"shift_left", NULL},
    [OP_SHIFT_RIGHT] = {"shift_right", NULL},
    [OP_LESS] = {"less", NULL},
    [OP_LESS_EQUAL] = {"less_equal", NULL},
    [OP_EQUAL] = {"equal", NULL},
    [OP_NOT] = {"not", NULL},
    [OP_NEG] = {"neg", NULL},
    [OP_ABS] = {"abs", fabs},
    [OP_FLOOR] = {"floor", floor},
    [OP_CEIL] = {"ceil", ceil},
    [OP_ROUND] = {"round", nearbyint},
    [OP_SQRT] = {"sqrt", sqrt},
    [OP_EXACT_SQRT] = {"exact_sqrt", sqrt},
    [OP_EXP] = {"exp", exp},
    [OP_EXPM1] = {"expm1", expm1},
    [OP_LOG] = {"log", log},
    [OP_LOG1P] = {"log1p", log1p},
    [OP_ERF] = {"erf", erf},
    [OP_SIN] = {"sin", sin},
    [OP_COS] = {"cos", cos},
    [OP_TAN] = {"tan", tan},
    [OP_ASIN] = {"asin", asin},
    [OP_ACOS] = {"acos", acos},
    [OP_ATAN] = {"atan", atan},
    [OP_SINH] = {"sinh", sinh},
    [OP_COSH] = {"cosh", cosh},
    [OP_TANH] = {"tanh", tanh},
    [OP_ASINH] = {"asinh", asinh},
    [OP_ACOSH] = {"acosh", acosh},
    [OP_ATANH] = {"atanh", atanh},
};

const char *op_name(enum expr_op op)
{
    return ops[op].name;
}

static double apply_to_floats(enum expr_op op, double a, double b)
{
    switch (op) {
    case OP_ADD:
    case OP_FUSED_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV:
    case OP_EXACT_DIV:
        return a / b;
    case OP_REM:
        return fmod(a, b);
    case OP_MIN:
        return b < a || isnan(b) ? b : a;
    case OP_MAX:
        return b > a || isnan(b) ? b : a;
    case OP_AT_MOST:
        return a < b ? a : b;
    case OP_AT_LEAST:
        return a > b ? a : b;
    case OP_POW:
        return pow(a, b);
    case OP_NEG:
        return -a;
    default:
        return ops[op].function ? ops[op].function(a) : NAN;
    }
}

static int64_t divide(enum expr_op op, enum dtype type, int64_t a, int64_t b)
{
    const bool wants_quotient = op == OP_DIV || op == OP_FLOOR_DIV;
    if (b == 0)
        return 0;
    if (type == TYPE_U64)
        return (int64_t)(wants_quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b);
    if (b == -1)
        return wants_quotient ? (int64_t)(0 - (uint64_t)a) : 0;
    const bool floors = op == OP_FLOOR_DIV || op == OP_FLOOR_MOD;
    const bool steps_down = floors && a % b != 0 && (a < 0) != (b < 0);
    if (wants_quotient)
        return a / b - steps_down;
    return steps_down ? a % b + b : a % b;
}

static bool is_less(enum dtype type, union scalar a, union scalar b)
{
    if (dtype_is_float(type))
        return a.f < b.f;
    return type == TYPE_U64 ? (uint64_t)a.i < (uint64_t)b.i : a.i < b.i;
}

static uint64_t apply_to_integers(enum expr_op op, enum dtype type, union scalar x, union scalar y)
{
    const uint64_t a = (uint64_t)x.i;
    const uint64_t b = (uint64_t)y.i;
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_MIN:
        return is_less(type, y, x) ? b : a;
    case OP_MAX:
        return is_less(type, x, y) ? b : a;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHIFT_LEFT:
        return b < 64 ? a << b : 0;
    case OP_SHIFT_RIGHT:
        return b < 64 ? a >> b : 0;
    case OP_NOT:
        return type == TYPE_BOOL ? !a : ~a;
    case OP_NEG:
        return 0 - a;
    case OP_ABS:
        return x.i < 0 && type != TYPE_U64 ? 0 - a : a;
    default:
        return (uint64_t)divide(op, type, x.i, y.i);
    }
}

union scalar op_apply(enum expr_op op, enum dtype type, union scalar a, union scalar b)
{
    if (op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL) {
        const bool equal = dtype_is_float(type) ? a.f == b.f : a.i == b.i;
        const bool less = is_less(type, a, b);
        return (union scalar){.i = (op != OP_EQUAL && less) || (op != OP_LESS && equal)};
    }
    if (dtype_is_float(type))
        return scalar_narrow(type, (union scalar){.f = apply_to_floats(op, a.f, b.f)});
    return scalar_narrow(type, (union scalar){.i = (int64_t)apply_to_integers(op, type, a, b)});
}
