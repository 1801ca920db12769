#include "frontend/ops/common/guards.h"

#include <inttypes.h>

struct value *op_input_shaped(struct op *op, int i, unsigned types, const struct shape *shape)
{
    struct value *x = op_input_of(op, i, types);
    op_expect_rank(op, i, shape->rank, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        op_require_equal(
            op, x->shape.dims[d], shape->dims[d],
            arena_printf(op->g->arena, "dimension %d of input %d and the size it needs", d, i));
    return x;
}

void op_forbid_input(struct op *op, int i, const char *what)
{
    if (op_has_input(op, i))
        op_refuse(op, "input %d (%s) is not supported; export the model without it", i, what);
}

void attr_only(struct op *op, const char *name, int64_t value)
{
    if (attr_int(op, name, value) != value)
        op_refuse(op, "attribute '%s' is supported only as %" PRId64 "; export the model with that",
                  name, value);
}

expr op_checked_index(struct op *op, expr x, expr limit, const char *message)
{
    struct graph *g = op->g;
    /* A failed check reads element 0 instead, so there must be one. */
    op_require(op, at_least(g, limit, 1), "%s", message);
    const int fault = graph_add_fault(g, arena_printf(g->arena, "%s: %s", op->context, message));
    return expr_checked(g, expr_cast(g, TYPE_INDEX, x), limit, fault);
}

expr nearest_index(struct graph *g, expr x, expr dim)
{
    const expr index = expr_cast(g, TYPE_INDEX, expr_cast(g, TYPE_I32, x));
    return clamp(g, index, expr_index(g, 0), expr_offset(g, dim, -1));
}
