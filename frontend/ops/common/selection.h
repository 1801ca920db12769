/* Selects and sorts elements by their values. "Places" are tensors of i32 indices. */
#ifndef FRONTEND_OPS_COMMON_SELECTION_H
#define FRONTEND_OPS_COMMON_SELECTION_H

#include "frontend/lowering/op.h"

/* A node over one dimension, whose axis is inner only in a scan or a sort. */
struct nest line_begin(struct op *op, enum node_kind kind, expr length);
struct value *zeros_of(struct op *op, enum dtype type, const struct shape *shape);

/* The places of the elements in sorted order along an axis. Ties keep their order. Only
 * the first `wanted` mean anything, unless that is NULL. */
struct value *sorted_places(struct op *op, struct value *x, int axis, bool descending, expr wanted);

static inline expr load_place(struct graph *g, struct value *places, const expr *at)
{
    return expr_cast(g, TYPE_INDEX, expr_load(g, places, at));
}

struct selection {
    expr count;           /* read from the device */
    struct value *places; /* [count]: the row-major offsets of the chosen, rising */
    struct value *so_far; /* [length]: how many are chosen up to and including each offset */
};

/* Chooses those of the first `length` elements of `flags` that are not zero. */
struct selection select_nonzero(struct op *op, struct value *flags, expr length);
/* Coordinate `d`, which may vary, of a row-major offset, as i64. */
expr coordinate_of(struct graph *g, const struct shape *shape, expr offset, expr d);

#endif
