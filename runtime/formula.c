#include "runtime/formula.h"

#include <math.h>
#include <stdbool.h>

static int64_t add(int64_t a, int64_t b)
{
    if (b > 0 && a > INT64_MAX - b)
        return INT64_MAX;
    if (b < 0 && a < INT64_MIN - b)
        return INT64_MIN;
    return a + b;
}

static uint64_t magnitude(int64_t a)
{
    return a < 0 ? 0 - (uint64_t)a : (uint64_t)a;
}

int64_t clx_multiply(int64_t a, int64_t b)
{
    if (a != 0 && magnitude(b) > (uint64_t)INT64_MAX / magnitude(a))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return a * b;
}

static int64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return clx_multiply(a, b);
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return a / b - rounded_up;
}

static int64_t floor_modulo(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return 0;
    const int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t to_integer(double a)
{
    if (isnan(a))
        return 0;
    if (a >= 0x1p63)
        return INT64_MAX;
    return a <= -0x1p63 ? INT64_MIN : (int64_t)a;
}

static union clx_value integer(int64_t value)
{
    return (union clx_value){.integer = value};
}

static union clx_value real(double value)
{
    return (union clx_value){.real = value};
}

static union clx_value apply(const Bundle__Formula *formula, const union clx_value *x)
{
    const int64_t a = x[0].integer;
    const int64_t b = x[1].integer;
    switch (formula->op) {
    case BUNDLE__FORMULA_OP__FORMULA_ADD:
        return integer(add(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_MULTIPLY:
        return integer(clx_multiply(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_FLOOR_DIVIDE:
        return integer(floor_divide(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_FLOOR_MODULO:
        return integer(floor_modulo(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_MIN:
        return integer(a < b ? a : b);
    case BUNDLE__FORMULA_OP__FORMULA_MAX:
        return integer(a > b ? a : b);
    case BUNDLE__FORMULA_OP__FORMULA_LESS_EQUAL:
        return integer(a <= b);
    case BUNDLE__FORMULA_OP__FORMULA_EQUAL:
        return integer(a == b);
    case BUNDLE__FORMULA_OP__FORMULA_SELECT:
        return a ? x[1] : x[2];
    case BUNDLE__FORMULA_OP__FORMULA_REAL_CONSTANT:
        return real(formula->real);
    case BUNDLE__FORMULA_OP__FORMULA_TO_REAL:
        return real((double)a);
    case BUNDLE__FORMULA_OP__FORMULA_TO_INTEGER:
        return integer(to_integer(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_TO_SINGLE:
        return real((float)x[0].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_ADD:
        return real(x[0].real + x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_MULTIPLY:
        return real(x[0].real * x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_DIVIDE:
        return real(x[0].real / x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_FLOOR:
        return real(floor(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_REAL_SQRT:
        return real(sqrt(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_REAL_LESS_EQUAL:
        return integer(x[0].real <= x[1].real);
    default:
        return integer(formula->integer);
    }
}

void clx_evaluate(const Bundle__Manifest *manifest, const int64_t *sizes, union clx_value *values)
{
    for (size_t i = 0; i < manifest->n_formulas; i++) {
        const Bundle__Formula *formula = manifest->formulas[i];
        if (formula->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL) {
            const size_t symbol = (size_t)formula->integer;
            values[i].integer = sizes ? sizes[symbol] : manifest->symbols[symbol]->typical;
            continue;
        }
        union clx_value operands[3] = {{0}};
        for (size_t k = 0; k < formula->n_operands; k++)
            operands[k] = values[formula->operands[k]];
        values[i] = apply(formula, operands);
    }
}
