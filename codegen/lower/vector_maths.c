#include "codegen/lower/passes.h"

#include <math.h>

/* erf(x) = x * P(x^2) / Q(x^2): a minimax fit up to where erf rounds to 1. Highest power first. */
static const double erf_limit = 3.925;
static const double erf_p[] = {2.04602452e-06, 0.000284844311, 0.00377257867,
                               0.052769389,    0.190594405,    1.12837911};
static const double erf_q[] = {3.80477868e-05, 0.00116386497, 0.0149832554,
                               0.114182994,    0.502242625,   1};

/* erf(x) = x * P(x^2), to 3e-5. From 3 on it stays above 1. */
static const double rough_erf_p[] = {4.49473418e-08,  -2.11163206e-06, 4.38058742e-05,
                                     -0.000535260304, 0.00435894355,   -0.0254679751,
                                     0.111671887,     -0.375774235,    1.12838721};

/* expm1(r) = r + r^2 * P(r), for |r| up to log(2) / 2. */
static const double expm1_p[] = {0.00138825167, 0.00836653914, 0.0416672006, 0.166665435,
                                 0.49999997};
/* The first part has so few digits that its multiples are exact. */
static const double log_2_parts[] = {0.693359375, -2.12194440e-4};
static const double log2_e = 1.44269504;
/* Adding this rounds to an integer, and leaves that in the low bits with an exponent's bias. */
static const double rounder = 0x1.8p23 + 127;
/* Beyond these, exp is 0, infinite or lost beside 1, and tanh is 1. */
static const double exp_lowest = -104;
static const double exp_least_normal = -87;
static const double exp_highest = 89;
static const double exp_hidden = -18;
static const double tanh_limit = 9.1;

static expr number(struct graph *g, double x)
{
    return expr_number(g, TYPE_F32, x);
}

static expr multiply_add(struct graph *g, expr a, expr b, expr c)
{
    return expr_binary(g, OP_FUSED_ADD, expr_mul(g, a, b), c);
}

static expr polynomial(struct graph *g, const double *coefficients, int count, expr x)
{
    expr sum = number(g, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = multiply_add(g, sum, x, number(g, coefficients[i]));
    return sum;
}

static expr clamp(struct graph *g, expr x, double limit)
{
    return expr_min(g, expr_max(g, x, number(g, -limit)), number(g, limit));
}

/* exp(x) = (1 + rest) * 2^power */
struct exponential {
    expr power;
    expr rounded; /* power + rounder */
    expr rest;
};

static struct exponential take_apart(struct graph *g, expr x)
{
    expr rounded = multiply_add(g, x, number(g, log2_e), number(g, rounder));
    expr power = expr_sub(g, rounded, number(g, rounder));
    expr r = x;
    for (int i = 0; i < COUNT_OF(log_2_parts); i++)
        r = multiply_add(g, power, number(g, -log_2_parts[i]), r);
    expr p = polynomial(g, expm1_p, COUNT_OF(expm1_p), r);
    return (struct exponential){power, rounded, multiply_add(g, expr_mul(g, r, r), p, r)};
}

static expr power_of_two(struct graph *g, expr rounded)
{
    expr bits = expr_bitcast(g, TYPE_I32, rounded);
    return expr_bitcast(g, TYPE_F32, expr_mul(g, bits, expr_number(g, TYPE_I32, 1 << 23)));
}

/* In two steps, since the whole power may be beyond a float's exponent. */
static expr put_together(struct graph *g, const struct exponential *e)
{
    expr half = multiply_add(g, e->power, number(g, 0.5), number(g, rounder));
    expr other_half = expr_add(g, expr_sub(g, e->rounded, half), number(g, rounder));
    expr scale = power_of_two(g, half);
    return expr_mul(g, multiply_add(g, e->rest, scale, scale), power_of_two(g, other_half));
}

/* A masked score gives 0 without underflowing, which is slow on many CPUs. */
static expr vector_exp(struct graph *g, expr x)
{
    expr vanishes = expr_less(g, x, number(g, exp_lowest));
    const struct exponential e = take_apart(
        g, expr_select(g, vanishes, number(g, 0), expr_min(g, x, number(g, exp_highest))));
    return expr_select(g, vanishes, number(g, 0), put_together(g, &e));
}

expr vector_weight(struct graph *g, expr x)
{
    expr vanishes = expr_less(g, x, number(g, exp_least_normal));
    const struct exponential e = take_apart(g, expr_select(g, vanishes, number(g, 0), x));
    expr scale = power_of_two(g, e.rounded);
    return expr_select(g, vanishes, number(g, 0), multiply_add(g, e.rest, scale, scale));
}

/* A sigmoid's divisor. The 1 hides what is tiny, so one power of two is enough. */
static expr one_plus_exp(struct graph *g, expr x)
{
    expr clamped = expr_min(g, expr_max(g, x, number(g, exp_hidden)), number(g, exp_highest));
    const struct exponential e = take_apart(g, clamped);
    expr half_scale = power_of_two(g, expr_sub(g, e.rounded, number(g, 1)));
    expr twice = multiply_add(g, e.rest, number(g, 2), number(g, 2));
    return multiply_add(g, twice, half_scale, number(g, 1));
}

/* For a function whose slope at 0 is 1. This keeps the sign of a zero. */
static expr or_itself_if_tiny(struct graph *g, expr x, expr result)
{
    return expr_select(g, expr_less(g, expr_unary(g, OP_ABS, x), number(g, 0x1p-25)), x, result);
}

static expr vector_expm1(struct graph *g, expr x)
{
    const struct exponential e = take_apart(g, clamp(g, x, exp_highest));
    expr far = expr_sub(g, put_together(g, &e), number(g, 1));
    expr is_near = expr_equal(g, e.power, number(g, 0));
    return or_itself_if_tiny(g, x, expr_select(g, is_near, e.rest, far));
}

/* tanh(x) = expm1(2x) / (expm1(2x) + 2) */
static expr vector_tanh(struct graph *g, expr x)
{
    const struct exponential e = take_apart(g, expr_mul(g, clamp(g, x, tanh_limit), number(g, 2)));
    expr scale = power_of_two(g, e.rounded);
    expr above = multiply_add(g, e.rest, scale, expr_sub(g, scale, number(g, 1)));
    return or_itself_if_tiny(g, x, expr_binary(g, OP_DIV, above, expr_add(g, above, number(g, 2))));
}

static expr vector_erf(struct graph *g, expr x)
{
    expr square = expr_mul(g, x, x);
    expr p = polynomial(g, erf_p, COUNT_OF(erf_p), square);
    expr q = polynomial(g, erf_q, COUNT_OF(erf_q), square);
    expr is_near = expr_less(g, square, number(g, erf_limit * erf_limit));
    return clamp(g, expr_select(g, is_near, expr_binary(g, OP_DIV, expr_mul(g, x, p), q), x), 1);
}

static expr spell_out_sigmoid(struct graph *g, expr e, const expr *args, void *context)
{
    (void)context;
    if (e->op != OP_ADD || e->type != TYPE_F32 || expr_is_uniform(e))
        return NULL;
    for (int i = 0; i < 2; i++) {
        if (args[i]->op == OP_EXP && expr_is(args[1 - i], 1))
            return one_plus_exp(g, args[i]->args[0]);
    }
    return NULL;
}

static expr spell_out(struct graph *g, expr e, const expr *args, void *context)
{
    static expr (*const formulas[OP_COUNT])(struct graph *, expr) = {
        [OP_EXP] = vector_exp,
        [OP_EXPM1] = vector_expm1,
        [OP_TANH] = vector_tanh,
        [OP_ERF] = vector_erf,
    };
    (void)context;
    /* One instruction, where fmin() and fmax() take three. */
    if (e->op == OP_AT_MOST)
        return expr_select(g, expr_less(g, args[0], args[1]), args[0], args[1]);
    if (e->op == OP_AT_LEAST)
        return expr_select(g, expr_less(g, args[1], args[0]), args[0], args[1]);
    const bool has_formula = e->type == TYPE_F32 && formulas[e->op] && !expr_is_uniform(e);
    return has_formula ? formulas[e->op](g, args[0]) : NULL;
}

expr without_slow_functions(struct graph *g, expr e)
{
    return expr_rewrite(g, e, spell_out, NULL);
}

void spell_out_slow_functions(struct graph *g, struct node *node)
{
    node_rewrite(g, node, spell_out_sigmoid, NULL);
    node_rewrite(g, node, spell_out, NULL);
}

static expr roughen(struct graph *g, expr e, const expr *args, void *context)
{
    (void)context;
    if (e->type != TYPE_F32 || !(e->has & HAS_ACC))
        return NULL;
    if (e->op == OP_DIV && expr_is_const(args[1]) && isnormal((float)(1 / args[1]->constant.f)))
        return expr_mul(g, args[0], number(g, 1 / args[1]->constant.f));
    if (e->op != OP_ERF)
        return NULL;
    expr p = polynomial(g, rough_erf_p, COUNT_OF(rough_erf_p), expr_mul(g, args[0], args[0]));
    return clamp(g, expr_mul(g, args[0], p), 1);
}

void roughen_half_results(struct graph *g, struct node *node)
{
    for (int i = 0; node->precision == PRECISION_FP16 && i < node->stores.count; i++) {
        struct store *store = &node->stores.items[i];
        if (store->target->type == TYPE_F16)
            store->element = expr_rewrite(g, store->element, roughen, NULL);
    }
}

/* Whether `e` is exp(x - max x) over its own sum, which lies between 1 and the row's length. */
static bool is_softmax(const struct node *node, expr e)
{
    const struct accumulator *all = node->accumulators.items;
    if (e->op != OP_DIV || e->args[0]->op != OP_EXP || e->args[1]->op != OP_ACC)
        return false;
    const struct accumulator *total = &all[e->args[1]->number];
    expr shifted = e->args[0]->args[0];
    if (total->op != OP_ADD || total->factor || total->term != e->args[0] ||
        shifted->op != OP_SUB || shifted->args[1]->op != OP_ACC)
        return false;
    const struct accumulator *top = &all[shifted->args[1]->number];
    return top->op == OP_MAX && top->term == shifted->args[0];
}

/* A correctly rounded division for each element would cost a GPU more than reading it. */
static expr use_reciprocal(struct graph *g, expr e, const expr *args, void *node)
{
    if (!is_softmax(node, e))
        return NULL;
    return expr_mul(g, args[0], expr_binary(g, OP_DIV, expr_number(g, e->type, 1), args[1]));
}

void multiply_by_reciprocals(struct graph *g, struct node *node)
{
    if (node->kind == NODE_REDUCE)
        node_rewrite(g, node, use_reciprocal, node);
}
