#include "passes/integers/linear.h"

#include <math.h>

enum {
    MOST_TERMS = 4,
    MOST_DEPTH = 24,
    /* Weights in fixed point add up to at most 2^23, so that sums of bytes fit an i32. Those that
     * add up to over 8 would keep too few digits after the point. */
    FIXED_POINT_BITS = 23,
    MOST_WHOLE_BITS = 3
};

/* Stands for (integer - zero) * weight. */
struct term {
    expr integer; /* i32, like the zero point */
    expr zero;
    expr weight;
};

/* Stands for the sum of the terms and the offset, limited to low..high, which are literals. */
struct linear {
    int count;
    struct term terms[MOST_TERMS];
    expr offset; /* or NULL */
    expr low;
    expr high;
};

static bool is_limited(const struct linear *l)
{
    return !expr_is(l->low, -INFINITY) || !expr_is(l->high, INFINITY);
}

static expr plus(struct graph *g, expr a, expr b)
{
    return a && b ? expr_add(g, a, b) : a ? a : b;
}

static bool apply_factor(struct graph *g, struct linear *l, enum expr_op op, expr factor)
{
    if (!is_fixed(g, factor))
        return false;
    if (is_limited(l)) {
        if (!expr_is_const(factor) || !(factor->constant.f > 0))
            return false;
        l->low = expr_binary(g, op, l->low, factor);
        l->high = expr_binary(g, op, l->high, factor);
    }
    for (int i = 0; i < l->count; i++)
        l->terms[i].weight = expr_binary(g, op, l->terms[i].weight, factor);
    if (l->offset)
        l->offset = expr_binary(g, op, l->offset, factor);
    return true;
}

static bool add_linear(struct graph *g, struct linear *l, const struct linear *other)
{
    if (is_limited(l) || is_limited(other) || l->count + other->count > MOST_TERMS)
        return false;
    for (int i = 0; i < other->count; i++)
        l->terms[l->count++] = other->terms[i];
    l->offset = plus(g, l->offset, other->offset);
    return true;
}

static bool as_linear(struct graph *g, expr e, int depth, struct linear *l);

static bool take_operation(struct graph *g, expr e, int depth, struct linear *l)
{
    if (e->count != 2 || depth == MOST_DEPTH || e->op < OP_ADD || e->op > OP_MAX ||
        !as_linear(g, e->args[0], depth + 1, l))
        return false;
    expr second = literal_if_uniform(g, e->args[1]);
    if (e->op == OP_MUL || e->op == OP_DIV)
        return apply_factor(g, l, e->op, second);
    if (e->op == OP_MIN || e->op == OP_MAX) {
        l->low = expr_binary(g, e->op, l->low, second);
        l->high = expr_binary(g, e->op, l->high, second);
        return expr_is_const(second) && !isnan(second->constant.f);
    }
    struct linear other;
    if ((e->op != OP_ADD && e->op != OP_SUB) || !as_linear(g, second, depth + 1, &other))
        return false;
    return (e->op == OP_ADD || apply_factor(g, &other, OP_MUL, expr_number(g, TYPE_F32, -1))) &&
           add_linear(g, l, &other);
}

static bool as_linear(struct graph *g, expr e, int depth, struct linear *l)
{
    const struct linear nothing = {.low = expr_number(g, TYPE_F32, -INFINITY),
                                   .high = expr_number(g, TYPE_F32, INFINITY)};
    expr one = expr_number(g, TYPE_F32, 1);
    struct centred c;
    *l = nothing;
    if (as_centred(g, e, &c) && expr_is(c.guard, 1)) {
        l->terms[l->count++] = (struct term){expr_cast(g, TYPE_I32, c.byte), c.zero, one};
    } else if (e->op == OP_CAST && e->args[0]->type == TYPE_I32) {
        l->terms[l->count++] = (struct term){e->args[0], expr_number(g, TYPE_I32, 0), one};
    } else if (!take_operation(g, e, depth, l)) {
        *l = nothing;
        l->offset = e;
        return is_fixed(g, e);
    }
    return true;
}

static expr magnitude(struct graph *g, expr x)
{
    return expr_unary(g, OP_ABS, expr_cast(g, TYPE_F32, x));
}

static bool is_below(struct graph *g, const struct node *node, expr x, double limit)
{
    return always_holds(g, node, expr_less(g, magnitude(g, x), expr_number(g, TYPE_F32, limit)));
}

/* Quantisers give a bias the product's own scale, to within a rounding. */
static bool is_bias_of(struct survey *s, const struct node *node, const struct term *bias,
                       const struct term *sum)
{
    struct graph *g = s->g;
    if (sum->integer->op != OP_LOAD || !origin_of(s, sum->integer->source)->is_sum ||
        !is_fixed(g, bias->integer) || !expr_is(bias->zero, 0))
        return false;
    expr gap =
        expr_sub(g, expr_binary(g, OP_DIV, bias->weight, sum->weight), expr_number(g, TYPE_F32, 1));
    return is_below(g, node, gap, 0x1p-21) && is_below(g, node, bias->integer, SUM_LIMIT);
}

static void join_bias(struct survey *s, const struct node *node, struct linear *l)
{
    for (int bias = 0; bias < l->count; bias++) {
        for (int i = 0; i < l->count; i++) {
            struct term *sum = &l->terms[i];
            if (!is_bias_of(s, node, &l->terms[bias], sum))
                continue;
            sum->integer =
                expr_add(s->g, sum->integer, evaluate(s->g, node, l->terms[bias].integer));
            l->terms[bias] = l->terms[--l->count];
            return;
        }
    }
}

/* The fixed terms go into one constant. */
static expr sum_terms(struct graph *g, const struct node *node, const expr *terms, int count,
                      expr fixed)
{
    expr sum = NULL;
    for (int i = 0; i < count; i++) {
        if (is_fixed(g, terms[i]))
            fixed = plus(g, fixed, terms[i]);
        else
            sum = plus(g, sum, terms[i]);
    }
    return plus(g, sum, fixed ? evaluate(g, node, fixed) : NULL);
}

static expr sum_in_floats(struct graph *g, const struct node *node, const struct linear *l)
{
    expr terms[MOST_TERMS] = {0};
    for (int i = 0; i < l->count; i++) {
        const struct term *t = &l->terms[i];
        terms[i] = expr_mul(g, expr_cast(g, TYPE_F32, expr_sub(g, t->integer, t->zero)), t->weight);
    }
    return sum_terms(g, node, terms, l->count, l->offset);
}

/* The value of its last bit, if the sum can be in fixed point; else 0. */
static double fixed_point_step(const struct linear *l)
{
    double total = 0;
    for (int i = 0; i < l->count; i++) {
        const struct term *t = &l->terms[i];
        if (expr_byte_type(t->integer) == TYPE_INDEX || !expr_is_const(t->weight))
            return 0;
        total += fabs(t->weight->constant.f);
    }
    int bits = 0;
    (void)frexp(fmax(total, 1), &bits);
    const bool suits = l->count > 1 && !l->offset && bits <= MOST_WHOLE_BITS;
    return suits ? ldexp(1, bits - FIXED_POINT_BITS) : 0;
}

/* As accurate as floats. It also needs one conversion only, and is the same on every device, where
 * a sum of float products depends on whether the driver fuses them. */
static expr sum_in_fixed_point(struct graph *g, const struct node *node, const struct linear *l,
                               double step)
{
    expr terms[2 * MOST_TERMS] = {0};
    int count = 0;
    for (int i = 0; i < l->count; i++) {
        const struct term *t = &l->terms[i];
        expr weight = expr_number(g, TYPE_I32, nearbyint(t->weight->constant.f / step));
        terms[count++] = expr_mul(g, t->integer, weight);
        terms[count++] = expr_mul(g, t->zero, expr_unary(g, OP_NEG, weight));
    }
    return expr_cast(g, TYPE_F32, sum_terms(g, node, terms, count, NULL));
}

static int64_t rounded_limit(struct graph *g, struct rounding r, expr limit)
{
    r.real = limit;
    return rounded_byte(g, &r)->constant.i;
}

bool fold_linear(struct survey *s, const struct node *node, struct rounding *r)
{
    struct graph *g = s->g;
    struct linear l;
    if (is_fixed(g, r->real) || !as_linear(g, r->real, 0, &l) ||
        (is_limited(&l) && !expr_is_const(r->zero)))
        return false;
    for (int i = 0; i < l.count; i++) {
        l.terms[i].weight = evaluate(g, node, l.terms[i].weight);
        if (!is_below(g, node, l.terms[i].weight, 0x1p64))
            return false;
    }
    join_bias(s, node, &l);
    if (is_limited(&l))
        limit_rounding(r, rounded_limit(g, *r, l.low), rounded_limit(g, *r, l.high));
    const double step = fixed_point_step(&l);
    r->real = step > 0 ? sum_in_fixed_point(g, node, &l, step) : sum_in_floats(g, node, &l);
    r->unit = step > 0 ? 1 / step : 1;
    return true;
}
