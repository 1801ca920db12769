/* Decides whether an index has 32 bits or 64. The narrower is faster, and some devices have only
 * that, so an index gets 64 bits only if it can overflow at the user's largest sizes. Where a size
 * has no bound, the launch records what must fit, and the runtime refuses larger inputs. */
#include "codegen/source/internal.h"

#include "ir/expr/polynomial.h"

enum {
    MAX_MAGNITUDE_DEPTH = 24,
    HEADROOM = 128 /* for sizes from data, which no option can bound */
};

static bool bounds_fit_int(expr e)
{
    return e->min >= -INT32_MAX && e->max <= INT32_MAX;
}

static bool host_knows(expr e)
{
    return expr_is_uniform(e) && !(e->has & HAS_CHECK);
}

static expr magnitude(struct graph *g, expr e);

static expr combined_magnitude(struct graph *g, enum expr_op op, const expr *args, int count)
{
    expr total = magnitude(g, args[0]);
    for (int i = 1; i < count && total; i++) {
        expr next = magnitude(g, args[i]);
        total = next ? expr_binary(g, op, total, next) : NULL;
    }
    return total;
}

static expr quotient_magnitude(struct graph *g, expr e)
{
    expr dividend = magnitude(g, e->args[0]);
    expr divisor = e->args[1];
    if (!dividend || !host_knows(divisor))
        return dividend;
    /* Sizes that were worked out in floats have no known sign. */
    if (divisor->min < 0)
        divisor = expr_unary(g, OP_ABS, divisor);
    expr whole;
    expr rest;
    split_multiple(g, dividend, divisor, &whole, &rest);
    return expr_add(g, whole, expr_ceil_div(g, rest, expr_max(g, divisor, expr_index(g, 1))));
}

static expr magnitude_by_operator(struct graph *g, expr e)
{
    switch (e->op) {
    case OP_VAR:
        return e->extent;
    case OP_ADD:
    case OP_MUL:
        return combined_magnitude(g, e->op, e->args, e->count);
    case OP_FLOOR_MOD:
    case OP_CHECKED:
        return magnitude(g, e->args[1]);
    case OP_FLOOR_DIV:
        return quotient_magnitude(g, e);
    case OP_MIN:
        /* An index from data that is clamped is as small as its limit, whatever its type holds. */
        for (int i = 0; i < 2; i++)
            if (e->args[i]->has & HAS_LOAD && e->args[i]->min >= 0)
                return magnitude(g, e->args[1 - i]);
        return combined_magnitude(g, OP_MAX, e->args, 2);
    case OP_MAX:
        return combined_magnitude(g, OP_MAX, e->args, 2);
    case OP_SELECT:
        return combined_magnitude(g, OP_MAX, e->args + 1, 2);
    default:
        return NULL;
    }
}

/* A uniform bound on the absolute value of `e`, and of its partial sums; NULL if there is none. */
static expr magnitude(struct graph *g, expr e)
{
    if (host_knows(e) && e->op != OP_ADD && e->op != OP_MUL && e->min != INT64_MIN)
        return expr_unary(g, OP_ABS, e);
    expr bound = e->depth <= MAX_MAGNITUDE_DEPTH ? magnitude_by_operator(g, e) : NULL;
    if (!bound && bounds_fit_int(e))
        return expr_index(g, e->max > -e->min ? e->max : -e->min);
    if (!bound && host_knows(e))
        return expr_unary(g, OP_ABS, e);
    return bound;
}

static void rely_on(struct kernel *k, expr bound)
{
    struct expr_list *list = &k->launch->must_fit_int;
    for (int i = 0; i < list->count; i++) {
        if (list->items[i] == bound)
            return;
    }
    list_push(k->g->arena, list, bound);
}

/* Evaluating in 64 bits wraps, so a product is checked factor by factor. */
static double size_at(struct kernel *k, expr e)
{
    if (e->op != OP_ADD && e->op != OP_MUL)
        return (double)expr_evaluate(k->g, e, k->largest_sizes).i;
    double size = size_at(k, e->args[0]);
    for (int i = 1; i < e->count; i++)
        size = e->op == OP_ADD ? size + size_at(k, e->args[i]) : size * size_at(k, e->args[i]);
    return size;
}

bool is_long_index(struct kernel *k, expr e)
{
    if (bounds_fit_int(e))
        return false;
    expr bound = magnitude(k->g, e);
    if (!bound || size_at(k, bound) * (bound->moment > 0 ? HEADROOM : 1) > INT32_MAX)
        return true;
    rely_on(k, bound);
    return false;
}
