/* Selects and sorts elements by their values. "Places" are tensors of i32 indices. */
#ifndef FRONTEND_OPS_COMMON_SELECTION_H
#define FRONTEND_OPS_COMMON_SELECTION_H

#include "frontend/lowering/op.h"

/* A node over one dimension, whose axis is inner only in a scan or a sort. */
struct nest line_begin(struct op *op, enum node_kind kind, expr length);

/* The places of the elements in sorted order along an axis. Ties keep their order. Only
 * the first `wanted` mean anything, unless that is NULL. */
struct value *sorted_places(struct op *op, struct value *x, int axis, bool descending, expr wanted);
/* Such a sort, for the caller to give a key. */
struct nest sort_begin(struct op *op, const struct shape *shape, int axis, expr wanted);

struct selection {
    expr count;           /* read from the device */
    struct value *places; /* [count]: the row-major offsets of the chosen, rising */
    struct value *so_far; /* [length]: how many are chosen up to and including each offset */
};

/* Chooses those of the first `length` elements of `flags` that are not zero. */
struct selection select_nonzero(struct op *op, struct value *flags, expr length);
/* Entry `d`, which may vary, of a list of indices, as i64. */
expr pick_entry(struct graph *g, const expr *entries, int count, expr d);

#endif
