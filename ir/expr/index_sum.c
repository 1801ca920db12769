/* Sums and products of indices. It also recombines (x // d) * d + x % d into x. */
#include "ir/expr/index_rules.h"

#include "ir/expr/polynomial.h"
#include "ir/expr/pool.h"

static bool is_division(expr e)
{
    return e->op == OP_FLOOR_DIV || e->op == OP_FLOOR_MOD;
}

static int count_divisions(const struct polynomial *p)
{
    int count = 0;
    for (int i = 0; i < p->count; i++) {
        for (int j = 0; j < p->terms[i].degree; j++)
            count += is_division(p->terms[i].atoms[j]);
    }
    return count;
}

/* Adds `times` * `zero`, an expression that is always 0, if that leaves fewer divisions. */
static bool try_identity(struct polynomial *p, const struct term *times,
                         const struct polynomial *zero)
{
    struct polynomial trial;
    polynomial_copy(&trial, p);
    polynomial_add_multiple(&trial, times, zero);
    if (trial.overflowed || count_divisions(&trial) >= count_divisions(p))
        return false;
    polynomial_copy(p, &trial);
    return true;
}

/* Sets `zero` to whole - d*upper - (x mod d). */
static void spell_identity(struct polynomial *zero, expr whole, expr upper, expr modulo)
{
    struct polynomial divisor;
    struct polynomial multiplied;
    polynomial_of(zero, whole);
    polynomial_of(&divisor, modulo->args[1]);
    polynomial_of(&multiplied, upper);
    zero->overflowed |= divisor.overflowed;
    for (int i = 0; i < divisor.count && !zero->overflowed; i++) {
        divisor.terms[i].coefficient = -divisor.terms[i].coefficient;
        polynomial_add_multiple(zero, &divisor.terms[i], &multiplied);
    }
    polynomial_add_term(zero, &(struct term){-1, 1, .atoms = {modulo}});
}

/* d*((x/d) mod e) + x mod d = x mod (d*e) */
static bool join_digits(struct graph *g, struct polynomial *p, const struct term *times, expr low)
{
    for (int i = 0; i < p->count; i++) {
        for (int j = 0; j < p->terms[i].degree; j++) {
            expr high = p->terms[i].atoms[j];
            if (high->op != OP_FLOOR_MOD || high->args[0] != pool_entry(low)->quotient ||
                high->args[1]->min < 0)
                continue;
            struct polynomial zero;
            expr both = expr_floor_mod(g, low->args[0], expr_mul(g, low->args[1], high->args[1]));
            spell_identity(&zero, both, high, low);
            if (try_identity(p, times, &zero))
                return true;
        }
    }
    return false;
}

static bool has_atom(expr e, expr atom)
{
    for (int i = 0; (e->op == OP_ADD || e->op == OP_MUL) && i < e->count; i++) {
        if (has_atom(e->args[i], atom))
            return true;
    }
    return e == atom;
}

/* Whether the identity would plainly just trade this term's modulo for its quotient. */
static bool cancels_nothing(const struct polynomial *p, const struct term *t, expr modulo)
{
    expr upper = pool_entry(modulo)->quotient;
    if (t->degree > 1 || !is_division(upper) || modulo->args[1]->op != OP_CONST ||
        has_atom(modulo->args[0], upper))
        return false;
    for (int i = 0; i < p->count; i++) {
        for (int j = 0; j < p->terms[i].degree; j++) {
            expr atom = p->terms[i].atoms[j];
            if (atom == upper || (is_division(atom) && has_atom(modulo->args[0], atom)))
                return false;
        }
    }
    return true;
}

static bool join_quotient(struct polynomial *p, const struct term *times, expr modulo)
{
    struct polynomial zero;
    spell_identity(&zero, modulo->args[0], pool_entry(modulo)->quotient, modulo);
    return try_identity(p, times, &zero);
}

/* d*(x/d) + x mod d = x */
static bool recombine_once(struct graph *g, struct polynomial *p)
{
    for (int i = 0; i < p->count; i++) {
        for (int j = 0; j < p->terms[i].degree; j++) {
            expr modulo = p->terms[i].atoms[j];
            if (modulo->op != OP_FLOOR_MOD || !pool_entry(modulo)->quotient)
                continue;
            struct term times;
            term_divide(&p->terms[i], &(struct term){1, 1, .atoms = {modulo}}, &times);
            if ((!cancels_nothing(p, &p->terms[i], modulo) && join_quotient(p, &times, modulo)) ||
                join_digits(g, p, &times, modulo))
                return true;
        }
    }
    return false;
}

expr index_add(struct graph *g, expr a, expr b)
{
    struct polynomial sum;
    struct polynomial other;
    polynomial_of(&sum, a);
    polynomial_of(&other, b);
    sum.overflowed |= other.overflowed;
    for (int i = 0; i < other.count && !sum.overflowed; i++)
        polynomial_add_term(&sum, &other.terms[i]);
    if (sum.overflowed)
        return pool_binary(g, OP_ADD, TYPE_INDEX, a, b);
    bool changed = g->pool->nesting < MAX_RULE_NESTING;
    g->pool->nesting++;
    while (changed && count_divisions(&sum) >= 2)
        changed = recombine_once(g, &sum);
    g->pool->nesting--;
    return polynomial_expr(g, &sum);
}

/* Whether `factor` is 1 unless the loop of `index` has one iteration, in which that is 0. */
static bool changes_nothing(struct graph *g, expr factor, expr index)
{
    return index->op == OP_VAR && factor->op == OP_SELECT && expr_is(factor->args[2], 1) &&
           factor->args[0] == expr_equal(g, index->extent, expr_index(g, 1));
}

expr index_mul(struct graph *g, expr a, expr b)
{
    if (changes_nothing(g, a, b))
        return b;
    if (changes_nothing(g, b, a))
        return a;
    struct polynomial left;
    struct polynomial right;
    struct polynomial product;
    polynomial_of(&left, a);
    polynomial_of(&right, b);
    product.count = 0;
    product.overflowed = left.overflowed || right.overflowed;
    for (int i = 0; i < left.count; i++)
        polynomial_add_multiple(&product, &left.terms[i], &right);
    return product.overflowed ? pool_binary(g, OP_MUL, TYPE_INDEX, a, b)
                              : polynomial_expr(g, &product);
}
