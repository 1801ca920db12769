#include "ir/expr/polynomial.h"

#include "ir/expr/pool.h"

#include <stdlib.h>

int64_t integer_gcd(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = b == -1 ? 0 : a % b;
        a = b;
        b = rest;
    }
    return a < 0 && a != INT64_MIN ? -a : a;
}

/* The order of terms in a sum: by their atoms, with the constant last. */
static inline int compare_atoms(const struct term *a, const struct term *b)
{
    for (int i = 0; i < a->degree && i < b->degree; i++) {
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->id < b->atoms[i]->id ? -1 : 1;
    }
    return b->degree - a->degree;
}

static bool multiply_by_atom(struct term *t, expr atom)
{
    if (t->degree == MAX_FACTORS)
        return false;
    int slot = t->degree++;
    for (; slot > 0 && t->atoms[slot - 1]->id > atom->id; slot--)
        t->atoms[slot] = t->atoms[slot - 1];
    t->atoms[slot] = atom;
    return true;
}

static bool multiply_by_expr(struct term *t, expr e)
{
    if (e->op == OP_CONST)
        return !__builtin_mul_overflow(t->coefficient, e->constant.i, &t->coefficient);
    if (e->op != OP_MUL)
        return multiply_by_atom(t, e);
    for (int i = 0; i < e->count; i++) {
        if (!multiply_by_expr(t, e->args[i]))
            return false;
    }
    return true;
}

static inline bool read_term(struct term *t, expr e)
{
    const bool is_scaled = e->op == OP_MUL && e->count == 2 && e->args[0]->op == OP_CONST;
    t->coefficient = is_scaled ? e->args[0]->constant.i : 1;
    t->degree = 0;
    t->origin = e;
    expr rest = is_scaled ? e->args[1] : e;
    if (rest->op == OP_CONST || rest->op == OP_MUL)
        return multiply_by_expr(t, rest);
    t->atoms[t->degree++] = rest;
    return true;
}

static inline bool same_atoms(const struct term *a, const struct term *b)
{
    for (int i = 0; i < a->degree && i < b->degree; i++) {
        if (a->atoms[i] != b->atoms[i])
            return false;
    }
    return a->degree == b->degree;
}

void polynomial_add_term(struct polynomial *p, const struct term *t)
{
    if (t->coefficient == 0)
        return;
    p->overflowed |= t->coefficient == INT64_MIN;
    for (int i = 0; i < p->count; i++) {
        int64_t *sum = &p->terms[i].coefficient;
        if (!same_atoms(&p->terms[i], t))
            continue;
        p->overflowed |= __builtin_add_overflow(*sum, t->coefficient, sum) || *sum == INT64_MIN;
        if (*sum == 0)
            p->terms[i] = p->terms[--p->count];
        return;
    }
    if (p->count == MAX_TERMS)
        p->overflowed = true;
    else
        p->terms[p->count++] = *t;
}

/* A sum usually has its terms in order, and then none need be looked for among the earlier ones.
 * Returns whether that still holds. */
static bool add_terms(struct polynomial *p, const expr *terms, int count, bool is_in_order)
{
    for (int i = 0; i < count && !p->overflowed; i++) {
        expr e = terms[i];
        if (e->op == OP_ADD) {
            is_in_order = add_terms(p, e->args, e->count, is_in_order);
            continue;
        }
        struct term spare;
        struct term *t = p->count < MAX_TERMS ? &p->terms[p->count] : &spare;
        p->overflowed = !read_term(t, e);
        is_in_order = is_in_order && t != &spare && t->coefficient != 0 &&
                      t->coefficient != INT64_MIN && (p->count == 0 || compare_atoms(t - 1, t) < 0);
        if (is_in_order)
            p->count++;
        else
            polynomial_add_term(p, t);
    }
    return is_in_order;
}

void polynomial_clear(struct polynomial *p)
{
    p->overflowed = false;
    p->count = 0;
}

void polynomial_of(struct polynomial *p, expr e)
{
    polynomial_clear(p);
    add_terms(p, &e, 1, true);
}

void polynomial_copy(struct polynomial *to, const struct polynomial *from)
{
    to->overflowed = from->overflowed;
    to->count = from->count;
    for (int i = 0; i < from->count; i++)
        to->terms[i] = from->terms[i];
}

void polynomial_add_multiple(struct polynomial *p, const struct term *factor,
                             const struct polynomial *other)
{
    p->overflowed |= other->overflowed;
    for (int i = 0; i < other->count && !p->overflowed; i++) {
        struct term t = other->terms[i];
        p->overflowed |= __builtin_mul_overflow(t.coefficient, factor->coefficient, &t.coefficient);
        for (int j = 0; j < factor->degree; j++)
            p->overflowed |= !multiply_by_atom(&t, factor->atoms[j]);
        polynomial_add_term(p, &t);
    }
}

/* What the term was read from, if that is just the product that would be looked up; else NULL. */
static inline expr unchanged_origin(const struct graph *g, const struct term *t)
{
    expr e = t->origin;
    if (!e || t->degree != 1 || e->op != OP_MUL || e->count != 2 || e->args[1] != t->atoms[0])
        return NULL;
    const bool is_same = e->args[0]->op == OP_CONST && e->args[0]->constant.i == t->coefficient;
    return is_same && pool_entry(e)->bounds_version == g->pool->version ? e : NULL;
}

static RARE_PATH expr look_up_term(struct graph *g, const struct term *t)
{
    expr factors[MAX_FACTORS + 1];
    int count = 0;
    if (t->coefficient != 1)
        factors[count++] = expr_index(g, t->coefficient);
    for (int i = 0; i < t->degree; i++)
        factors[count++] = t->atoms[i];
    return count == 1 ? factors[0] : pool_operator(g, OP_MUL, TYPE_INDEX, factors, count);
}

expr term_expr(struct graph *g, const struct term *t)
{
    if (t->degree == 0)
        return expr_index(g, t->coefficient);
    if (t->degree == 1 && t->coefficient == 1)
        return t->atoms[0];
    expr origin = unchanged_origin(g, t);
    return origin ? origin : look_up_term(g, t);
}

expr polynomial_expr(struct graph *g, const struct polynomial *p)
{
    if (p->overflowed)
        return NULL;
    if (p->count <= 0)
        return expr_index(g, 0);
    const struct term *sorted[MAX_TERMS];
    for (int i = 0; i < p->count; i++) {
        int slot = i;
        for (; slot > 0 && compare_atoms(sorted[slot - 1], &p->terms[i]) > 0; slot--)
            sorted[slot] = sorted[slot - 1];
        sorted[slot] = &p->terms[i];
    }
    expr terms[MAX_TERMS];
    for (int i = 0; i < p->count; i++)
        terms[i] = term_expr(g, sorted[i]);
    return p->count == 1 ? terms[0] : pool_operator(g, OP_ADD, TYPE_INDEX, terms, p->count);
}

bool term_divide(const struct term *t, const struct term *divisor, struct term *quotient)
{
    if (t->degree < divisor->degree || t->coefficient % divisor->coefficient != 0)
        return false;
    *quotient = (struct term){.coefficient = t->coefficient / divisor->coefficient};
    int matched = 0;
    for (int i = 0; i < t->degree; i++) {
        if (matched < divisor->degree && t->atoms[i] == divisor->atoms[matched])
            matched++;
        else
            quotient->atoms[quotient->degree++] = t->atoms[i];
    }
    return matched == divisor->degree;
}

struct term term_gcd(const struct term *a, const struct term *b)
{
    struct term common = {.coefficient = integer_gcd(a->coefficient, b->coefficient)};
    int j = 0;
    for (int i = 0; i < a->degree; i++) {
        while (j < b->degree && b->atoms[j]->id < a->atoms[i]->id)
            j++;
        if (j < b->degree && b->atoms[j] == a->atoms[i])
            common.atoms[common.degree++] = b->atoms[j++];
    }
    return common;
}

static const struct term *leading_term(const struct polynomial *p)
{
    const struct term *lead = &p->terms[0];
    for (int i = 1; i < p->count; i++) {
        const struct term *t = &p->terms[i];
        if (t->degree > lead->degree || (t->degree == lead->degree && compare_atoms(t, lead) < 0))
            lead = t;
    }
    return lead;
}

/* One step of long division; false when no term of `rest` can be divided. */
static bool divide_once(struct polynomial *rest, const struct polynomial *divisor,
                        struct polynomial *quotient)
{
    const struct term *lead = leading_term(divisor);
    for (int i = 0; i < rest->count; i++) {
        struct term t = rest->terms[i];
        struct term part;
        if (t.degree == 0 && lead->degree == 0 && lead->coefficient > 0) {
            const int64_t left_over =
                op_apply(OP_FLOOR_MOD, TYPE_INDEX, (union scalar){.i = t.coefficient},
                         (union scalar){.i = lead->coefficient})
                    .i;
            if (t.coefficient > INT64_MIN + left_over)
                t.coefficient -= left_over;
        }
        if (t.coefficient == 0 || !term_divide(&t, lead, &part))
            continue;
        polynomial_add_term(quotient, &part);
        part.coefficient = -part.coefficient;
        polynomial_add_multiple(rest, &part, divisor);
        return !rest->overflowed && !quotient->overflowed;
    }
    return false;
}

void split_multiple(struct graph *g, expr e, expr divisor, expr *quotient, expr *remainder)
{
    *quotient = expr_index(g, 0);
    *remainder = e;
    struct polynomial rest;
    struct polynomial by;
    struct polynomial times;
    polynomial_of(&rest, e);
    polynomial_of(&by, divisor);
    polynomial_clear(&times);
    if (rest.overflowed || by.overflowed || by.count == 0)
        return;
    const int terms_before = rest.count;
    for (int steps = 0; steps < 2 * MAX_TERMS && divide_once(&rest, &by, &times);)
        steps++;
    /* Dividing by a sum can leave more than it takes away. */
    if (rest.overflowed || times.overflowed || (by.count > 1 && rest.count >= terms_before))
        return;
    *quotient = polynomial_expr(g, &times);
    *remainder = polynomial_expr(g, &rest);
}
