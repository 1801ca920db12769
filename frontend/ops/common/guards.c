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

void require_element_indices(struct op *op, int axis)
{
    const struct shape *data = &op_input(op, 0)->shape;
    const struct shape *indices = &op_input(op, 1)->shape;
    op_expect_rank(op, 1, data->rank, data->rank);
    for (int d = 0; d < data->rank; d++)
        if (d != axis)
            op_require(op, expr_less_equal(op->g, indices->dims[d], data->dims[d]),
                       "dimension %d of the indices is larger than the data's", d);
}

expr op_checked_index(struct op *op, expr x, expr limit, const char *message)
{
    struct graph *g = op->g;
    /* A failed check reads element 0 instead, so there must be one. */
    op_require(op, at_least(g, limit, 1), "%s", message);
    return expr_checked(g, expr_cast(g, TYPE_INDEX, x), limit, op_add_fault(op, message));
}

expr nearest_index(struct graph *g, expr x, expr dim)
{
    const expr index = expr_cast(g, TYPE_INDEX, expr_cast(g, TYPE_I32, x));
    return clamp(g, index, expr_index(g, 0), expr_offset(g, dim, -1));
}
