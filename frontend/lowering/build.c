/* Axes, shapes, and the loop nests that most operators are made of. */
#include "frontend/lowering/op.h"

#include <inttypes.h>

int op_axis(struct op *op, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        op_refuse(op, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void axes_add(struct axes *axes, int axis)
{
    axes->items[axes->count++] = axis;
    axes->mask |= 1U << axis;
}

struct axes op_axes(struct op *op, struct ints list, int rank)
{
    struct axes axes = {0};
    if (rank > MAX_RANK)
        op_refuse(op, "rank %d is over the limit of %d", rank, MAX_RANK);
    for (int i = 0; i < list.count; i++) {
        const int axis = op_axis(op, list.items[i], rank);
        if (axes_have(&axes, axis))
            op_refuse(op, "axis %d is listed twice", axis);
        axes_add(&axes, axis);
    }
    return axes;
}

int attr_axis(struct op *op, int64_t fallback, int rank)
{
    return op_axis(op, attr_int(op, "axis", fallback), rank);
}

struct axes axes_between(int first, int end)
{
    struct axes axes = {0};
    for (int axis = first; axis < end; axis++)
        axes_add(&axes, axis);
    return axes;
}

bool axes_have(const struct axes *axes, int axis)
{
    return (axes->mask & 1U << axis) != 0;
}

void shape_append(struct op *op, struct shape *shape, expr dim)
{
    if (shape->rank == MAX_RANK)
        op_refuse(op, "the result's rank is over the limit of %d", MAX_RANK);
    shape->dims[shape->rank++] = dim;
}

void shape_extend(struct op *op, struct shape *shape, const struct shape *more)
{
    for (int d = 0; d < more->rank; d++)
        shape_append(op, shape, more->dims[d]);
}

struct shape shape_between(const struct shape *shape, int first, int end)
{
    struct shape part = {0};
    for (int d = first; d < end; d++)
        part.dims[part.rank++] = shape->dims[d];
    return part;
}

struct shape shape_spliced(struct op *op, const struct shape *shape, int first, int end,
                           const struct shape *middle)
{
    struct shape result = shape_between(shape, 0, first);
    shape_extend(op, &result, middle);
    for (int d = end; d < shape->rank; d++)
        shape_append(op, &result, shape->dims[d]);
    return result;
}

expr size_between(struct graph *g, const struct shape *shape, int first, int end)
{
    const struct shape part = shape_between(shape, first, end);
    return shape_size(g, &part);
}

struct shape shape_from_list(struct op *op, struct expr_list dims)
{
    struct shape shape = {0};
    for (int d = 0; d < dims.count; d++)
        shape_append(op, &shape, dims.items[d]);
    op_check_shape(op, &shape);
    return shape;
}

void op_check_shape(struct op *op, const struct shape *shape)
{
    int64_t smallest[MAX_RANK];
    int64_t count = 0;
    for (int d = 0; d < shape->rank; d++) {
        const expr dim = shape->dims[d];
        if (dim->depth > MAX_DIM_DEPTH || dim->atoms > MAX_DIM_ATOMS)
            op_refuse(op, "dimension %d of the result is too intricate; fix it with `shape`", d);
        if (dim->min < 0)
            op_require(op, at_least(op->g, dim, 0), "dimension %d of the result is negative", d);
        if (dim->op == OP_SYMBOL && dim->max > SYMBOL_UNBOUNDED)
            op_require(op, expr_less_equal(op->g, dim, expr_index(op->g, SYMBOL_UNBOUNDED)),
                       "dimension %d of the result is too large", d);
        smallest[d] = dim->min < 0 ? 0 : dim->min;
    }
    op_check(op, count_elements(smallest, (size_t)shape->rank, &count, op->err));
}

struct nest nest_across(struct graph *g, enum node_kind kind, const struct shape *shape,
                        struct axes inner)
{
    struct nest nest = {.node = node_create(g, kind), .shape = *shape, .inner = inner.mask};
    nest.count = expr_index(g, 1);
    for (int d = 0; d < shape->rank; d++)
        if (!axes_have(&inner, d))
            nest.at[d] = node_add_outer(g, nest.node, shape->dims[d]);
    for (int d = 0; d < shape->rank; d++) {
        if (!axes_have(&inner, d))
            continue;
        nest.at[d] = node_add_inner(g, nest.node, shape->dims[d]);
        nest.count = expr_mul(g, nest.count, shape->dims[d]);
    }
    return nest;
}

struct nest nest_along(struct graph *g, enum node_kind kind, const struct shape *shape, int axis)
{
    return nest_across(g, kind, shape, axes_between(axis, axis + 1));
}

struct nest nest_begin(struct op *op, enum node_kind kind, const struct shape *shape)
{
    op_check_shape(op, shape);
    return nest_across(op->g, kind, shape, (struct axes){0});
}

struct nest map_begin(struct op *op, const struct shape *shape)
{
    return nest_begin(op, NODE_MAP, shape);
}

struct nest map_resized(struct op *op, const struct value *x, int axis, expr length)
{
    struct shape shape = x->shape;
    shape.dims[axis] = length;
    return map_begin(op, &shape);
}

struct grouped_nest grouped_begin(struct op *op, const struct shape *shape, expr groups,
                                  expr members)
{
    struct graph *g = op->g;
    op_check_shape(op, shape);
    struct nest nest = {.node = node_create(g, NODE_CONTRACT), .shape = *shape};
    nest.at[0] = node_add_outer(g, nest.node, shape->dims[0]);
    const expr group = node_add_outer(g, nest.node, groups);
    const expr member = node_add_outer(g, nest.node, members);
    nest.at[1] = expr_add(g, expr_mul(g, group, members), member);
    for (int d = 2; d < shape->rank; d++)
        nest.at[d] = node_add_outer(g, nest.node, shape->dims[d]);
    return (struct grouped_nest){nest, group, member};
}

expr load_flat(struct graph *g, struct value *x, expr offset)
{
    return expr_load(g, x, shape_unflatten(g, &x->shape, offset).at);
}

expr load_along(struct graph *g, struct value *x, const struct nest *nest, int axis, expr index)
{
    struct nest source = *nest;
    source.at[axis] = index;
    return expr_load(g, x, source.at);
}

expr nest_sum(struct graph *g, const struct nest *nest, expr term)
{
    return node_accumulate(g, nest->node, OP_ADD, term);
}

struct value *nest_store(struct graph *g, const struct nest *nest, expr element)
{
    return node_store(g, nest->node, &nest->shape, nest->at, element);
}

struct value *nest_store_as(struct graph *g, const struct nest *nest, enum dtype type, expr element)
{
    return nest_store(g, nest, expr_cast(g, type, element));
}

struct value *reduction_store(struct graph *g, const struct nest *nest, bool keep_dims,
                              expr element)
{
    struct shape shape = {0};
    struct position row = {0};
    for (int d = 0; d < nest->shape.rank; d++) {
        const bool reduced = nest->inner >> d & 1;
        if (reduced && !keep_dims)
            continue;
        row.at[shape.rank] = reduced ? expr_index(g, 0) : nest->at[d];
        shape.dims[shape.rank++] = reduced ? expr_index(g, 1) : nest->shape.dims[d];
    }
    return node_store(g, nest->node, &shape, row.at, element);
}

struct value *make_vector(struct graph *g, enum dtype type, int count, const void *items,
                          enum dtype from)
{
    void *data = arena_array(g->arena, (size_t)count, dtype_size(type));
    for (int i = 0; i < count; i++)
        scalar_store(type, data, i, scalar_cast(type, from, scalar_load(from, items, i)));
    return graph_add_constant(g, type, &(struct shape){1, {expr_index(g, count)}}, data);
}

struct value *filled_with(struct op *op, const struct shape *shape, expr element)
{
    const struct nest map = map_begin(op, shape);
    return nest_store(op->g, &map, element);
}

struct value *zeros_of(struct op *op, enum dtype type, const struct shape *shape)
{
    return filled_with(op, shape, expr_number(op->g, type, 0));
}

/* Moves `from_end` and `to_end` past the shortest runs of dimensions that provably hold equally
 * many elements; failing that, past all that is left. */
static void match_run(struct graph *g, const struct shape *from, int *from_end,
                      const struct shape *to, int *to_end)
{
    for (int i = *from_end + 1; i <= from->rank; i++) {
        const expr size = refresh(g, size_between(g, from, *from_end, i));
        for (int j = *to_end; j <= to->rank; j++) {
            if (refresh(g, size_between(g, to, *to_end, j)) == size) {
                *from_end = i;
                *to_end = j;
                return;
            }
        }
    }
    *from_end = from->rank;
    *to_end = to->rank;
}

/* Run by run, so that a dimension that the reshape leaves alone needs no division to recover. */
struct value *reshape_value(struct op *op, struct value *x, const struct shape *shape)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, shape);
    struct position source = {0};
    for (int from_end = 0, to_end = 0; from_end < x->shape.rank;) {
        const int from_first = from_end;
        const int to_first = to_end;
        match_run(g, &x->shape, &from_end, shape, &to_end);
        const struct shape from = shape_between(&x->shape, from_first, from_end);
        const struct shape to = shape_between(shape, to_first, to_end);
        const struct position run =
            shape_unflatten(g, &from, shape_flatten(g, &to, map.at + to_first));
        for (int d = 0; d < from.rank; d++)
            source.at[from_first + d] = run.at[d];
    }
    return nest_store(g, &map, expr_load(g, x, source.at));
}

expr op_data_index(struct op *op, expr index, expr dim, expr uses)
{
    struct graph *g = op->g;
    const char *message = "an index is out of range";
    index = expr_cast(g, TYPE_INDEX, index);
    index = expr_select(g, at_least(g, index, 0), index, expr_add(g, index, dim));
    if (expr_is_uniform(index)) {
        op_require(op, expr_or(g, expr_within(g, index, dim), equals(g, uses, 0)), "%s", message);
        return index;
    }
    /* A failed check reads element 0 instead, so there must be one. */
    op_require(op, expr_or(g, at_least(g, dim, 1), equals(g, uses, 0)), "%s", message);
    return expr_checked(g, index, dim, op_add_fault(op, message));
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
