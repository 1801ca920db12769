/* Common patterns of operators: building them, and recognising them. */
#include "ir/expr.h"

expr expr_offset(struct graph *g, expr a, int64_t offset)
{
    return expr_add(g, a, expr_index(g, offset));
}

expr expr_scale(struct graph *g, expr a, int64_t factor)
{
    return expr_mul(g, a, expr_index(g, factor));
}

expr expr_ceil_div(struct graph *g, expr a, expr b)
{
    if (b->min < 0)
        return expr_scale(g, expr_floor_div(g, expr_scale(g, a, -1), b), -1);
    return expr_floor_div(g, expr_offset(g, expr_add(g, a, b), -1), b);
}

expr expr_within(struct graph *g, expr x, expr limit)
{
    return expr_and(g, expr_less_equal(g, expr_index(g, 0), x), expr_less(g, x, limit));
}

static expr without_guards(expr e)
{
    while (e->op == OP_SELECT && expr_is(e->args[2], 0))
        e = e->args[1];
    return e;
}

bool expr_holds_halves(expr e)
{
    e = without_guards(e);
    return e->op == OP_CAST && e->type == TYPE_F32 && e->args[0]->type == TYPE_F16;
}

enum dtype expr_byte_type(expr e)
{
    e = without_guards(e);
    const bool widens = e->op == OP_CAST && e->type == TYPE_I32;
    return widens && dtype_is_byte(e->args[0]->type) ? e->args[0]->type : TYPE_INDEX;
}

expr expr_as_load(expr e)
{
    if (e->op == OP_CAST && (expr_holds_halves(e) || expr_byte_type(e) != TYPE_INDEX))
        e = e->args[0];
    return e->op == OP_LOAD ? e : NULL;
}
