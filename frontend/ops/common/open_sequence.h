/* Sequences whose length is known only at run time (DATUM_OPEN_SEQUENCE).
 *
 * The datum's first tensor is its elements, stacked. Dimensions in which the elements may differ
 * are `ragged`: the stack is padded to the largest, and a second tensor, of i64, has a row with
 * each element's shape. */
#ifndef FRONTEND_OPS_COMMON_OPEN_SEQUENCE_H
#define FRONTEND_OPS_COMMON_OPEN_SEQUENCE_H

#include "frontend/lowering/op.h"

/* What several sequences have in common, so that a branch or a loop can hand over any of them. */
struct sequence_layout {
    bool is_known; /* one of them has an element */
    enum dtype type;
    struct shape element;
    unsigned ragged;
};

/* Makes the layout fit this datum too. False if that is no sequence of the same type and rank. */
bool widen_layout(struct op *op, struct sequence_layout *layout, const struct datum *sequence);
/* Forgets the sizes that were defined after a moment, in a region that has been abandoned. */
void confine_layout(struct op *op, struct sequence_layout *layout, int moment);
/* Converts a sequence that fits a known layout to an open one with that layout's ragged axes. */
struct datum *open_sequence(struct op *op, const struct datum *sequence,
                            const struct sequence_layout *layout);
struct datum *sequence_of_rows(struct op *op, struct value *stack);

/* `x` cut along `axis` into parts of one `size`, but for the last. */
struct datum *split_evenly(struct op *op, struct value *x, int axis, expr size);
/* The same, into parts of the sizes in a vector. */
struct datum *split_unevenly(struct op *op, struct value *x, int axis, struct value *sizes);
/* `sequence`, with `removed` elements from `place` on replaced by those of `added`. One of the two
 * is open. */
struct datum *splice_sequence(struct op *op, const struct datum *sequence, expr place, int removed,
                              const struct datum *added);
expr sequence_length(struct op *op, const struct datum *sequence);
struct value *open_sequence_at(struct op *op, const struct datum *sequence, expr place);
/* As ConcatFromSequence. */
struct value *concat_open_sequence(struct op *op, const struct datum *sequence, int64_t axis,
                                   bool new_axis);

#endif
