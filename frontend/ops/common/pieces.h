/* Joining tensors along one axis, and taking them apart. */
#ifndef FRONTEND_OPS_COMMON_PIECES_H
#define FRONTEND_OPS_COMMON_PIECES_H

#include "frontend/lowering/op.h"

/* At least one value; all have one type and rank. */
struct value *concat_values(struct op *op, struct value *const *values, int count, int axis);
struct value_list split_value(struct op *op, struct value *x, int axis, struct expr_list sizes);
/* The same elements, with a new dimension of 1 at `axis`. */
struct value *add_dimension(struct op *op, struct value *x, int axis);
/* `count` entries of one dimension, from `first` on. */
struct value *take_range(struct op *op, struct value *x, int axis, expr first, expr count);
/* `x`, cut or padded at its end to have this length along `axis`. */
struct value *pad_with_zeros(struct op *op, struct value *x, int axis, expr length);
/* The elements at one index along `axis`, without that dimension. */
struct value *take_slice(struct op *op, struct value *x, int axis, expr index);
/* Dimension d of the result is dimension order[d] of `x`. */
struct value *transpose_value(struct op *op, struct value *x, const int *order);
/* The same elements, with dimension `from` moved to place `to`. */
struct value *move_dimension(struct op *op, struct value *x, int from, int to);
/* One element, in a tensor of this rank. */
struct value *scalar_value(struct op *op, expr element, int rank);

/* For GatherElements and ScatterElements: input 1 must have the rank of input 0, and but for the
 * axis be no larger in any dimension. */
void require_element_indices(struct op *op, int axis);
/* The same elements in another type. */
struct value *convert_value(struct op *op, struct value *x, enum dtype type);

#endif
