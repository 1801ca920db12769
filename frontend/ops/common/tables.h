/* Constant vectors that are made from attributes, and looking things up in them. */
#ifndef FRONTEND_OPS_COMMON_TABLES_H
#define FRONTEND_OPS_COMMON_TABLES_H

#include "frontend/lowering/op.h"

/* An attribute of any kind of list, or a tensor of rank 1; NULL if it is absent. */
struct value *attr_vector(struct op *op, const char *name);
/* A list of floats with the given shape. */
struct value *attr_array(struct op *op, const char *name, const struct shape *shape);
/* A list of `count` integers, each from 0 up to but not including `limit`. */
struct ints attr_indices(struct op *op, const char *name, int count, int64_t limit);

/* Of a constant vector; 0 for NULL. */
static inline int length_of(const struct value *vector)
{
    return vector ? (int)vector->shape.dims[0]->min : 0;
}

/* Entry `i` of a constant vector. */
static inline double entry_of(const struct value *vector, int i)
{
    return scalar_cast(TYPE_F64, vector->type, scalar_load(vector->type, vector->data, i)).f;
}

/* The entry of a vector at an integer position, which may come from data. */
expr look_up(struct graph *g, struct value *vector, expr position);
/* The same for a list, as an index. Entries that rise evenly need no table. */
expr look_up_index(struct graph *g, const int32_t *items, int count, expr position);

#endif
