/* Sequences whose length only a run knows. Each is one tensor: its elements stacked
 * (DATUM_STACKED), or, where they differ in one dimension, joined along that (DATUM_JOINED). */
#ifndef FRONTEND_OPS_COMMON_OPEN_SEQUENCE_H
#define FRONTEND_OPS_COMMON_OPEN_SEQUENCE_H

#include "frontend/op.h"

/* `axis` is that of a joined sequence. */
struct datum *open_sequence(struct op *op, enum datum_kind kind, struct value *whole, int axis);
/* `x` cut along `axis` into `count` parts of one `size`. Without a size, they lose that axis. */
struct datum *split_evenly(struct op *op, struct value *x, int axis, expr count, expr size);
/* The same sequence, with these tensors in front. */
struct datum *prepend_tensors(struct op *op, struct value_list first, const struct datum *sequence);
/* As ConcatFromSequence. */
struct value *concat_open_sequence(struct op *op, const struct datum *sequence, int64_t axis,
                                   bool new_axis);

#endif
