#include "codegen/vector_maths.h"

/* erf(x) = x * P(x^2) / Q(x^2): a minimax fit up to where erf rounds to 1. Highest power first. */
static const double erf_limit = 3.925;
static const double erf_p[] = {2.04602452e-06, 0.000284844311, 0.00377257867,
                               0.052769389,    0.190594405,    1.12837911};
static const double erf_q[] = {3.80477868e-05, 0.00116386497, 0.0149832554,
                               0.114182994,    0.502242625,   1};

static expr number(struct graph *g, double x)
{
    return expr_number(g, TYPE_F32, x);
}

static expr polynomial(struct graph *g, const double *coefficients, int count, expr x)
{
    expr sum = number(g, coefficients[0]);
    for (int i = 1; i < count; i++)
        sum = expr_add(g, expr_mul(g, sum, x), number(g, coefficients[i]));
    return sum;
}

static expr clamp(struct graph *g, expr x, double limit)
{
    return expr_min(g, expr_max(g, x, number(g, -limit)), number(g, limit));
}

static expr spell_out_erf(struct graph *g, expr e, const expr *args, void *context)
{
    (void)context;
    if (e->op != OP_ERF || e->type != TYPE_F32)
        return NULL;
    expr x = args[0];
    expr square = expr_mul(g, x, x);
    expr p = polynomial(g, erf_p, COUNT_OF(erf_p), square);
    expr q = polynomial(g, erf_q, COUNT_OF(erf_q), square);
    expr is_near = expr_less(g, square, number(g, erf_limit * erf_limit));
    return clamp(g, expr_select(g, is_near, expr_binary(g, OP_DIV, expr_mul(g, x, p), q), x), 1);
}

void spell_out_slow_functions(struct graph *g, struct node *node)
{
    node_rewrite(g, node, spell_out_erf, NULL);
}
