/* Decides comparisons of indices where it can, and puts the others in a canonical form. */
#include "ir/expr/index_rules.h"

#include "ir/expr/polynomial.h"
#include "ir/expr/pool.h"

/* A proof that 0 <= e replaces one atom after another by a bound on it, until constants decide. */
struct proof {
    struct graph *g;
    int steps_left;
};

enum {
    MAX_PROOF_STEPS = 48
};

static bool prove_non_negative(struct proof *proof, expr e);

static bool has_symbolic_bounds(expr atom)
{
    switch (atom->op) {
    case OP_VAR:
    case OP_CHECKED:
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
        return true;
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD:
        return atom->args[1]->min >= 0;
    default:
        return false;
    }
}

/* An atom's bounds mention only older atoms, so taking the newest first lets those cancel. */
static expr newest_bounded_atom(expr e)
{
    if (e->op != OP_ADD && e->op != OP_MUL)
        return has_symbolic_bounds(e) ? e : NULL;
    expr newest = NULL;
    for (int i = 0; i < e->count; i++) {
        expr atom = newest_bounded_atom(e->args[i]);
        if (atom && (!newest || atom->id > newest->id))
            newest = atom;
    }
    return newest;
}

/* The expression slope * atom + rest. */
struct line {
    expr slope;
    expr atom;
    expr rest;
};

static bool prove_at(struct proof *proof, const struct line *line, expr x)
{
    struct graph *g = proof->g;
    return prove_non_negative(proof, expr_add(g, expr_mul(g, line->slope, x), line->rest));
}

/* x - d + 1 <= d * (x/d) <= x; and a multiple of d above -d is not negative. */
static bool prove_with_quotient(struct proof *proof, const struct line *line, bool rises)
{
    struct graph *g = proof->g;
    expr x = line->atom->args[0];
    expr d = line->atom->args[1];
    expr slack = expr_offset(g, d, -1);
    const struct line scaled = {line->slope, NULL, expr_add(g, expr_mul(g, line->rest, d), slack)};
    if (prove_at(proof, &scaled, rises ? expr_sub(g, x, slack) : x))
        return true;
    return rises && line->atom->min != INT64_MIN &&
           prove_at(proof, line, expr_index(g, line->atom->min));
}

static bool prove_along(struct proof *proof, const struct line *line, bool rises)
{
    struct graph *g = proof->g;
    const expr *args = line->atom->args;
    switch (line->atom->op) {
    case OP_VAR:
        return prove_at(proof, line,
                        rises ? expr_index(g, 0) : expr_offset(g, line->atom->extent, -1));
    case OP_CHECKED:
    case OP_FLOOR_MOD:
        return prove_at(proof, line, rises ? expr_index(g, 0) : expr_offset(g, args[1], -1));
    case OP_FLOOR_DIV:
        return prove_with_quotient(proof, line, rises);
    case OP_SELECT:
        return prove_at(proof, line, args[1]) && prove_at(proof, line, args[2]);
    default:
        if (rises == (line->atom->op == OP_MAX))
            return prove_at(proof, line, args[0]) || prove_at(proof, line, args[1]);
        return prove_at(proof, line, args[0]) && prove_at(proof, line, args[1]);
    }
}

static bool prove_non_negative(struct proof *proof, expr e)
{
    if (e->min >= 0)
        return true;
    struct line line = {.atom = newest_bounded_atom(e)};
    if (e->max < 0 || !line.atom || proof->steps_left-- <= 0)
        return false;
    split_multiple(proof->g, e, line.atom, &line.slope, &line.rest);
    if (expr_is(line.slope, 0))
        return false;
    if (prove_non_negative(proof, line.slope))
        return prove_along(proof, &line, true);
    return prove_non_negative(proof, expr_scale(proof->g, line.slope, -1)) &&
           prove_along(proof, &line, false);
}

bool expr_proves_less_equal(struct graph *g, expr a, expr b)
{
    if (a == b || (a->max <= b->min && (a->max != INT64_MAX || expr_is_const(b)) &&
                   (b->min != INT64_MIN || expr_is_const(a))))
        return true;
    if (a->min > b->max || g->pool->nesting >= MAX_RULE_NESTING)
        return false;
    struct proof proof = {g, MAX_PROOF_STEPS};
    g->pool->nesting++;
    const bool proved = prove_non_negative(&proof, expr_sub(g, b, a));
    g->pool->nesting--;
    return proved;
}

/* f*a + b >= 0 exactly when a + b/f >= 0, which is simpler if the bounds fix b/f. */
static expr drop_small_terms(struct graph *g, expr e)
{
    struct polynomial p;
    polynomial_of(&p, e);
    expr best = e;
    int64_t best_factor = 1;
    for (int i = 0; i < p.count && !p.overflowed; i++) {
        const int64_t factor = integer_gcd(p.terms[i].coefficient, 0);
        if (p.terms[i].degree == 0 || factor <= best_factor)
            continue;
        expr high;
        expr low;
        split_multiple(g, e, expr_index(g, factor), &high, &low);
        expr carry = expr_floor_div(g, low, expr_index(g, factor));
        if (expr_is_const(carry)) {
            best = expr_add(g, high, carry);
            best_factor = factor;
        }
    }
    return best;
}

/* Writes `0 op e` with no negative term on either side. */
static expr compare_sides(struct graph *g, enum expr_op op, expr e)
{
    struct polynomial p;
    struct polynomial sides[2];
    polynomial_clear(&sides[0]);
    polynomial_clear(&sides[1]);
    polynomial_of(&p, e);
    if (p.overflowed)
        return NULL;
    for (int i = 0; i < p.count; i++) {
        const bool is_positive = p.terms[i].coefficient > 0;
        p.terms[i].coefficient *= is_positive ? 1 : -1;
        polynomial_add_term(&sides[is_positive], &p.terms[i]);
    }
    expr left = polynomial_expr(g, &sides[0]);
    expr right = polynomial_expr(g, &sides[1]);
    if (op == OP_EQUAL && !expr_is_const(right) && (expr_is_const(left) || left->id > right->id))
        return pool_binary(g, op, TYPE_BOOL, right, left);
    return pool_binary(g, op, TYPE_BOOL, left, right);
}

/* Moving such a constant to the other side of a comparison could overflow. */
static bool is_huge(expr e)
{
    return expr_is_const(e) && (e->min > INT64_MAX / 2 || e->max < INT64_MIN / 2);
}

/* An index cast from data or from a float may be the largest there is, and adding 1 would wrap. */
static bool may_be_huge(expr e)
{
    /* A product of sizes has huge bounds too, but no real tensor is that large. */
    const bool is_size = e->op == OP_VAR || e->op == OP_ADD || e->op == OP_MUL ||
                         e->op == OP_FLOOR_DIV || e->op == OP_FLOOR_MOD;
    const bool is_arbitrary = !is_size || (e->has & (HAS_LOAD | HAS_ACC | HAS_FLOAT));
    return is_arbitrary && (e->max > INT64_MAX / 2 || e->min < INT64_MIN / 2);
}

static bool proves_less(struct graph *g, expr a, expr b)
{
    if (is_huge(a) || is_huge(b))
        return a->max < b->min;
    return expr_proves_less_equal(g, expr_offset(g, a, 1), b);
}

expr expr_undecided_less_equal(struct graph *g, expr a, expr b)
{
    expr tidy = NULL;
    if (!may_be_huge(a) && !may_be_huge(b))
        tidy = compare_sides(g, OP_LESS_EQUAL, drop_small_terms(g, expr_sub(g, b, a)));
    return tidy ? tidy : pool_binary(g, OP_LESS_EQUAL, TYPE_BOOL, a, b);
}

expr index_less_equal(struct graph *g, expr a, expr b)
{
    if (expr_proves_less_equal(g, a, b))
        return expr_bool(g, true);
    if (proves_less(g, b, a))
        return expr_bool(g, false);
    return expr_undecided_less_equal(g, a, b);
}

expr index_less(struct graph *g, expr a, expr b)
{
    if (a->min == INT64_MAX || b->max == INT64_MIN)
        return expr_bool(g, false);
    if (expr_is_const(b))
        return expr_less_equal(g, a, expr_offset(g, b, -1));
    if (expr_is_const(a) || !may_be_huge(a))
        return expr_less_equal(g, expr_offset(g, a, 1), b);
    if (expr_proves_less_equal(g, b, a))
        return expr_bool(g, false);
    return proves_less(g, a, b) ? expr_bool(g, true) : pool_binary(g, OP_LESS, TYPE_BOOL, a, b);
}

expr index_equal(struct graph *g, expr a, expr b)
{
    if (expr_proves_less_equal(g, a, b) && expr_proves_less_equal(g, b, a))
        return expr_bool(g, true);
    if (proves_less(g, a, b) || proves_less(g, b, a))
        return expr_bool(g, false);
    expr tidy =
        may_be_huge(a) || may_be_huge(b) ? NULL : compare_sides(g, OP_EQUAL, expr_sub(g, b, a));
    return tidy ? tidy : pool_binary(g, OP_EQUAL, TYPE_BOOL, a, b);
}
