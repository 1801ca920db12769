/* Floor division and modulo of indices. The rules assume a positive divisor: by zero the result
 * is unspecified, and a divisor that may be negative is left alone. */
#include "ir/expr/index_rules.h"

#include "ir/expr/polynomial.h"
#include "ir/expr/pool.h"

struct division {
    expr quotient;
    expr remainder;
};

static struct division divide(struct graph *g, expr x, expr d);

static bool proves_within(struct graph *g, expr x, expr limit)
{
    return expr_proves_less_equal(g, expr_index(g, 0), x) &&
           expr_proves_less_equal(g, expr_offset(g, x, 1), limit);
}

/* The quotient is the same for every x that the bounds allow. */
static bool fold_by_bounds(struct graph *g, expr x, expr d, struct division *result)
{
    if (expr_is_const(d) && x->min != INT64_MIN && x->max != INT64_MAX) {
        expr least = expr_floor_div(g, expr_index(g, x->min), d);
        if (least == expr_floor_div(g, expr_index(g, x->max), d)) {
            *result = (struct division){least, expr_sub(g, x, expr_mul(g, least, d))};
            return true;
        }
    }
    if (proves_within(g, x, d)) {
        *result = (struct division){expr_index(g, 0), x};
        return true;
    }
    if (!expr_is(x, -1))
        return false;
    *result = (struct division){x, expr_offset(g, d, -1)};
    return true;
}

/* (f*a + b) / (f*e) = a / e, when 0 <= b < f. */
static bool cancel_factor(struct graph *g, expr x, expr d, struct division *result)
{
    struct polynomial dividend;
    struct polynomial divisor;
    polynomial_of(&dividend, x);
    polynomial_of(&divisor, d);
    if (dividend.overflowed || divisor.overflowed || divisor.count != 1)
        return false;
    for (int i = 0; i < dividend.count; i++) {
        const struct term common = term_gcd(&dividend.terms[i], &divisor.terms[0]);
        expr factor = term_expr(g, &common);
        if (dividend.terms[i].degree == 0 || expr_is(factor, 1) || factor == d || factor->min < 0)
            continue;
        expr high;
        expr low;
        struct term rest;
        split_multiple(g, x, factor, &high, &low);
        term_divide(&divisor.terms[0], &common, &rest);
        if (!proves_within(g, low, factor))
            continue;
        const struct division inner = divide(g, high, term_expr(g, &rest));
        *result = (struct division){inner.quotient,
                                    expr_add(g, expr_mul(g, inner.remainder, factor), low)};
        return true;
    }
    return false;
}

/* (y mod (d*e)) / d = (y / d) mod e, with remainder y mod d. */
static bool divide_modulo(struct graph *g, expr x, expr d, struct division *result)
{
    if (x->op != OP_FLOOR_MOD || x->args[1]->min < 0)
        return false;
    expr times;
    expr left_over;
    split_multiple(g, x->args[1], d, &times, &left_over);
    if (!expr_is(left_over, 0))
        return false;
    const struct division inner = divide(g, x->args[0], d);
    *result = (struct division){expr_floor_mod(g, inner.quotient, times), inner.remainder};
    return true;
}

/* (y/a + c) / d = (y + c*a) / (a*d) */
static expr plain_quotient(struct graph *g, expr x, expr d)
{
    const bool has_offset = x->op == OP_ADD && x->count == 2 && expr_is_const(x->args[1]);
    expr inner = has_offset ? x->args[0] : x;
    if (inner->op != OP_FLOOR_DIV || inner->args[1]->min < 0)
        return pool_binary(g, OP_FLOOR_DIV, TYPE_INDEX, x, d);
    expr offset = has_offset ? expr_mul(g, x->args[1], inner->args[1]) : expr_index(g, 0);
    return divide(g, expr_add(g, inner->args[0], offset), expr_mul(g, inner->args[1], d)).quotient;
}

static struct division divide_remainder(struct graph *g, expr x, expr d)
{
    struct division result;
    if (fold_by_bounds(g, x, d, &result) || cancel_factor(g, x, d, &result) ||
        divide_modulo(g, x, d, &result))
        return result;
    result.quotient = plain_quotient(g, x, d);
    result.remainder = pool_binary(g, OP_FLOOR_MOD, TYPE_INDEX, x, d);
    pool_set_quotient(g, result.remainder, result.quotient);
    return result;
}

/* (q*d + r) / d = q + r / d */
static struct division divide(struct graph *g, expr x, expr d)
{
    if (expr_is(d, 0) || expr_is(x, 0))
        return (struct division){expr_index(g, 0), expr_index(g, 0)};
    if (d->min < 0 || g->pool->nesting >= MAX_RULE_NESTING) {
        return (struct division){pool_binary(g, OP_FLOOR_DIV, TYPE_INDEX, x, d),
                                 pool_binary(g, OP_FLOOR_MOD, TYPE_INDEX, x, d)};
    }
    expr whole;
    expr rest;
    split_multiple(g, x, d, &whole, &rest);
    if (expr_is(rest, 0))
        return (struct division){whole, rest};
    g->pool->nesting++;
    struct division result = divide_remainder(g, rest, d);
    result.quotient = expr_add(g, whole, result.quotient);
    g->pool->nesting--;
    return result;
}

/* Whoever asks for one result usually asks for the other next. */
static struct division divide_and_remember(struct graph *g, expr x, expr d)
{
    const struct recent quotient = pool_question(g->pool, OP_FLOOR_DIV, x, d);
    const struct recent remainder = pool_question(g->pool, OP_FLOOR_MOD, x, d);
    const struct division result = divide(g, x, d);
    if (d->min >= 0)
        pool_answer(g->pool, quotient, result.quotient);
    pool_answer(g->pool, remainder, result.remainder);
    return result;
}

expr index_floor_div(struct graph *g, expr x, expr d)
{
    if (d->max < 0 && d->min != INT64_MIN)
        return divide(g, expr_scale(g, x, -1), expr_scale(g, d, -1)).quotient;
    return divide_and_remember(g, x, d).quotient;
}

expr index_floor_mod(struct graph *g, expr x, expr d)
{
    return divide_and_remember(g, x, d).remainder;
}

bool expr_divisible(struct graph *g, expr e, int64_t divisor)
{
    return expr_is(expr_floor_mod(g, e, expr_index(g, divisor)), 0);
}
