/* Operators whose results follow from attributes and sizes. */
#include "frontend/lowering/labels.h"

#include <math.h>

static struct value *copy_to_constant(struct graph *g, enum dtype type, int rank, int count,
                                      const void *items)
{
    const void *data = arena_copy(g->arena, items, (size_t)count * dtype_size(type));
    const struct shape vector = {1, {expr_index(g, count)}};
    return graph_add_constant(g, type, rank == 1 ? &vector : &(struct shape){0}, data);
}

static struct value *lower_constant(struct graph *g, struct op *op)
{
    if (attr_present(op, "value"))
        return attr_tensor(op, "value");
    if (attr_present(op, "value_float"))
        return copy_to_constant(g, TYPE_F32, 0, 1, &(float){attr_float(op, "value_float", 0)});
    if (attr_present(op, "value_int"))
        return copy_to_constant(g, TYPE_I64, 0, 1, &(int64_t){attr_int(op, "value_int", 0)});
    if (attr_present(op, "value_floats")) {
        const struct floats list = attr_floats(op, "value_floats");
        return copy_to_constant(g, TYPE_F32, 1, list.count, list.items);
    }
    if (attr_present(op, "value_ints")) {
        const struct ints list = attr_ints(op, "value_ints");
        return copy_to_constant(g, TYPE_I64, 1, list.count, list.items);
    }
    /* Reading the file has made it dense. */
    if (attr_present(op, "sparse_value"))
        return attr_tensor(op, "sparse_value");
    if (attr_present(op, "value_string"))
        return strings_to_constant(
            op->lowering, &(struct shape){0},
            (struct name_list){&(const char *){attr_text(op, "value_string")}, 1, 1});
    if (!attr_present(op, "value_strings"))
        op_refuse(op, "attribute 'value' is missing");
    const struct name_list list = attr_strings(op, "value_strings");
    return strings_to_constant(op->lowering, &(struct shape){1, {expr_index(g, list.count)}}, list);
}

static struct value *lower_constant_of_shape(struct graph *g, struct op *op)
{
    expr fill = expr_number(g, TYPE_F32, 0);
    if (attr_present(op, "value")) {
        const struct value *value = attr_tensor(op, "value");
        if (!expr_is(shape_size(g, &value->shape), 1) || value->labels)
            op_refuse(op, "attribute 'value' must have exactly one element, and no string");
        fill = expr_const(g, value->type, scalar_load(value->type, value->data, 0));
    }
    const struct shape shape = shape_from_list(op, op_indices(op, 0));
    return filled_with(op, &shape, fill);
}

static struct value *lower_eye_like(struct graph *g, struct op *op)
{
    const struct value *x = op_expect_rank(op, 0, 2, 2);
    const struct nest map = map_begin(op, &x->shape);
    const expr diagonal = expr_offset(g, map.at[0], attr_size(op, "k", INT32_MIN, 0));
    const enum dtype type = attr_type(op, "dtype", x->type);
    return nest_store_as(g, &map, type, expr_equal(g, diagonal, map.at[1]));
}

static int clamp_to_rank(int64_t axis, int rank)
{
    if (axis < 0)
        return axis < -rank ? 0 : (int)axis + rank;
    return axis > rank ? rank : (int)axis;
}

static struct value *lower_shape(struct graph *g, struct op *op)
{
    const struct shape *whole = &op_input(op, 0)->shape;
    const struct shape part =
        shape_between(whole, clamp_to_rank(attr_int(op, "start", 0), whole->rank),
                      clamp_to_rank(attr_int(op, "end", whole->rank), whole->rank));
    const struct nest map = map_begin(op, &(struct shape){1, {expr_index(g, part.rank)}});
    expr size = expr_number(g, TYPE_I64, 0);
    for (int d = part.rank - 1; d >= 0; d--) {
        const expr dim = expr_cast(g, TYPE_I64, part.dims[d]);
        size = d == part.rank - 1 ? dim : expr_select(g, equals(g, map.at[0], d), dim, size);
    }
    return nest_store(g, &map, size);
}

static struct value *lower_size(struct graph *g, struct op *op)
{
    const expr size = shape_size(g, &op_input(op, 0)->shape);
    return filled_with(op, &(struct shape){0}, expr_cast(g, TYPE_I64, size));
}

/* The integer that a number was converted from, or NULL. */
static expr as_integer(struct graph *g, expr x)
{
    if (!dtype_is_float(x->type))
        return expr_cast(g, TYPE_I64, x);
    if (x->op == OP_CAST && !dtype_is_float(x->args[0]->type))
        return expr_cast(g, TYPE_I64, x->args[0]);
    const bool whole = expr_is_const(x) && x->constant.f == floor(x->constant.f) &&
                       fabs(x->constant.f) < (double)MAX_ELEMENTS;
    return whole ? expr_cast(g, TYPE_I64, x) : NULL;
}

/* A float range over whole numbers is counted in integers, so that arange(n) has n elements for
 * the simplifier too. */
static expr count_range(struct op *op, expr start, expr limit, expr delta)
{
    struct graph *g = op->g;
    const expr given[] = {start, limit, delta};
    const expr first = as_integer(g, start);
    const expr end = as_integer(g, limit);
    const expr step = as_integer(g, delta);
    if (!first || !end || !step) {
        const expr length = expr_cast(g, TYPE_F64, expr_sub(g, widen(g, limit), widen(g, start)));
        const expr count = expr_cast(g, TYPE_I64, expr_unary(g, OP_CEIL, divide(g, length, delta)));
        return expr_cast(g, TYPE_INDEX, count);
    }
    for (int i = 0; i < COUNT_OF(given); i++)
        op_require(op, expr_equal(g, expr_cast(g, TYPE_I64, given[i]), as_integer(g, given[i])),
                   "input %d is too large for its type to hold exactly", i);
    const expr length = expr_cast(g, TYPE_INDEX, expr_sub(g, end, first));
    return expr_ceil_div(g, length, expr_cast(g, TYPE_INDEX, step));
}

static expr range_operand(struct op *op, int i)
{
    struct graph *g = op->g;
    const unsigned type = 1U << op_input(op, 0)->type;
    op_scalar(op, i, type);
    const expr x = op_fetch(op, i, type).items[0];
    if (x->type == TYPE_I64 && !value_element(g, op_input(op, i), 0)) {
        const expr index = expr_cast(g, TYPE_INDEX, x);
        op_require(op,
                   expr_and(g, at_least(g, index, 1 - MAX_ELEMENTS),
                            expr_not(g, at_least(g, index, MAX_ELEMENTS))),
                   "input %d is too large to be read at run time; give it with `bind`", i);
    }
    return x;
}

static struct value *lower_range(struct graph *g, struct op *op)
{
    const enum dtype type = op_input(op, 0)->type;
    const expr start = range_operand(op, 0);
    const expr limit = range_operand(op, 1);
    const expr delta = range_operand(op, 2);
    if (attr_type(op, "stash_type", TYPE_F32) != TYPE_F32)
        op_refuse(op, "attribute 'stash_type' must be 1 (float)");
    op_require(op, expr_not(g, equals(g, delta, 0)), "the step is 0");
    const expr count = expr_max(g, count_range(op, start, limit, delta), expr_index(g, 0));
    const struct nest map = map_begin(op, &(struct shape){1, {count}});
    const expr steps = expr_cast(g, dtype_for_arithmetic(type), map.at[0]);
    const expr element = expr_add(g, widen(g, start), expr_mul(g, steps, widen(g, delta)));
    return nest_store_as(g, &map, type, element);
}

const struct op_row constant_ops[] = {
    {"Constant", 1, 0, 0, ANY_TYPE, lower_constant, 0},
    {"ConstantOfShape", 9, 1, 1, SIGNED, lower_constant_of_shape, 0},
    {"EyeLike", 9, 1, 1, ANY_TYPE, lower_eye_like, 0},
    {"Range", 11, 3, 3, FLOATS | SIGNED, lower_range, 0},
    {"Shape", 1, 1, 1, ANY_TYPE, lower_shape, 0},
    {"Size", 1, 1, 1, ANY_TYPE, lower_size, 0},
    {0},
};
