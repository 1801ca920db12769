#include "ir/rounding.h"

#include "base/integers.h"

static const double shifter = 0x1.8p23;

struct rounding rounding_to(enum dtype type, expr real, expr zero)
{
    return (struct rounding){real, 1, zero, type, dtype_lowest(type).i, dtype_highest(type).i};
}

static expr real_limit(struct graph *g, const struct rounding *r, int64_t limit)
{
    expr steps = expr_sub(g, expr_number(g, TYPE_I32, (double)limit), r->zero);
    return expr_mul(g, expr_cast(g, TYPE_F32, steps), expr_number(g, TYPE_F32, r->unit));
}

/* The limits come between any product and the addition, so no driver can fuse those two. */
expr rounded_byte(struct graph *g, const struct rounding *r)
{
    expr x = expr_binary(g, OP_AT_LEAST, r->real, real_limit(g, r, r->low));
    x = expr_binary(g, OP_AT_MOST, x, real_limit(g, r, r->high));
    x = expr_add(g, x, expr_number(g, TYPE_F32, shifter * r->unit));
    return expr_cast(g, r->type, expr_add(g, expr_bitcast(g, TYPE_I32, x), r->zero));
}

/* If `*e` applies the operator to something and a literal, steps to that and gives the literal. */
static expr take_literal(expr *e, enum expr_op op)
{
    if ((*e)->op != op || !expr_is_const((*e)->args[1]))
        return NULL;
    expr literal = (*e)->args[1];
    *e = (*e)->args[0];
    return literal;
}

bool as_rounding(struct graph *g, expr byte, struct rounding *r)
{
    if (byte->op != OP_CAST || byte->args[0]->type != TYPE_I32)
        return false;
    expr e = byte->args[0];
    expr zero = take_literal(&e, OP_ADD);
    if (e->op != OP_BITCAST)
        return false;
    e = e->args[0];
    expr shift = take_literal(&e, OP_ADD);
    expr high = take_literal(&e, OP_AT_MOST);
    expr low = take_literal(&e, OP_AT_LEAST);
    if (!shift || !high || !low)
        return false;
    *r = rounding_to(byte->type, e, zero ? zero : expr_number(g, TYPE_I32, 0));
    r->unit = shift->constant.f / shifter;
    r->low = (int64_t)(low->constant.f / r->unit) + r->zero->constant.i;
    r->high = (int64_t)(high->constant.f / r->unit) + r->zero->constant.i;
    return true;
}

void limit_rounding(struct rounding *r, int64_t low, int64_t high)
{
    r->low = smaller(larger(r->low, low), high);
    r->high = smaller(larger(r->high, low), high);
}
