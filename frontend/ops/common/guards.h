/* Checks on operands, and on the positions that are computed from their elements. */
#ifndef FRONTEND_OPS_COMMON_GUARDS_H
#define FRONTEND_OPS_COMMON_GUARDS_H

#include "frontend/lowering/op.h"

/* An input that must have exactly this shape. */
struct value *op_input_shaped(struct op *op, int i, unsigned types, const struct shape *shape);
/* Refuses a node that has this optional input. `what` names it, as in "a quantised cache". */
void op_forbid_input(struct op *op, int i, const char *what);
/* Refuses a node whose attribute has any other value than the one that is implemented. */
void attr_only(struct op *op, const char *name, int64_t value);

/* Input 1 must have the rank of input 0, and but for the axis be no larger in any dimension. */
void require_element_indices(struct op *op, int axis);
/* An integer from data, as an index. The run fails with `message` unless 0 <= x < limit. */
expr op_checked_index(struct op *op, expr x, expr limit, const char *message);
/* The index of the element that is nearest to a whole number, in a dimension that is not empty. */
expr nearest_index(struct graph *g, expr x, expr dim);

static inline expr zero_unless(struct graph *g, expr condition, expr x)
{
    return expr_select(g, condition, x, number_like(g, x, 0));
}

#endif
