#include "frontend/ops/common/tables.h"

#include "frontend/lowering/labels.h"

struct value *attr_vector(struct op *op, const char *name)
{
    struct graph *g = op->g;
    const int position = attr_position(op, name);
    if (position < 0)
        return NULL;
    switch (op->proto->attribute[position]->type) {
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS: {
        const struct ints list = attr_ints(op, name);
        return make_vector(g, TYPE_I64, list.count, list.items, TYPE_I64);
    }
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRINGS: {
        const struct name_list list = attr_strings(op, name);
        return strings_to_constant(op->lowering, &(struct shape){1, {expr_index(g, list.count)}},
                                   list);
    }
    case ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR: {
        struct value *vector = attr_tensor(op, name);
        if (!vector->data || vector->shape.rank != 1 || vector->shape.dims[0]->min >= 1 << 28)
            op_refuse(op, "attribute '%s' must be a vector", name);
        return vector;
    }
    default: {
        const struct floats list = attr_floats(op, name);
        return make_vector(g, TYPE_F32, list.count, list.items, TYPE_F32);
    }
    }
}

struct value *attr_array(struct op *op, const char *name, const struct shape *shape)
{
    const struct floats list = attr_floats(op, name);
    const expr size = shape_size(op->g, shape);
    if (!expr_is(size, list.count))
        op_refuse(op, "attribute '%s' has %d entries, but needs %lld", name, list.count,
                  (long long)size->min);
    return graph_add_constant(op->g, TYPE_F32, shape,
                              make_vector(op->g, TYPE_F32, list.count, list.items, TYPE_F32)->data);
}

struct ints attr_indices(struct op *op, const char *name, int count, int64_t limit)
{
    const struct ints list = attr_counted(op, name, count);
    for (int i = 0; i < count; i++)
        if (list.items[i] < 0 || list.items[i] >= limit)
            op_refuse(op, "entry %d of attribute '%s' is out of range", i, name);
    return list;
}

expr look_up(struct graph *g, struct value *vector, expr position)
{
    const expr last = expr_offset(g, vector->shape.dims[0], -1);
    const expr at = clamp(g, expr_cast(g, TYPE_INDEX, position), expr_index(g, 0), last);
    return expr_load(g, vector, &at);
}

expr look_up_index(struct graph *g, const int32_t *items, int count, expr position)
{
    const int64_t step = count > 1 ? (int64_t)items[1] - items[0] : 0;
    for (int i = 2; i < count; i++)
        if ((int64_t)items[i] - items[i - 1] != step)
            return expr_cast(
                g, TYPE_INDEX,
                look_up(g, make_vector(g, TYPE_I32, count, items, TYPE_I32), position));
    return expr_offset(g, expr_scale(g, expr_cast(g, TYPE_INDEX, position), step), items[0]);
}
