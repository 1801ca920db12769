/* Checks sizes and values, and that they are in scope. */
#include "ir/text.h"
#include "ir/verify/verifier.h"

#include <inttypes.h>

static bool is_in_scope(const struct region *home)
{
    return home && !home->has_ended;
}

bool verify_symbol(struct verifier *v, expr e)
{
    if (e->number < 0 || e->number >= v->g->symbols.count)
        return error_set(v->err, "there is no symbol %d", e->number);
    if (e->moment > 0 && !is_in_scope(v->symbol_homes[e->number]))
        return error_set(v->err, "symbol %d, %s, is used where it is not known", e->number,
                         v->g->symbols.items[e->number].name);
    return true;
}

bool verify_uniform(struct verifier *v, expr e, enum dtype type, const char *what)
{
    if (!e || e->type != type)
        return error_set(v->err, "a %s is not %s", what,
                         type == TYPE_INDEX ? "an index" : "a bool");
    if (!expr_is_uniform(e))
        return error_set(v->err, "the %s %s is not uniform", what, expr_to_text(v->g, e));
    if (e->moment == 0)
        return true;
    const struct expr_list parts = expr_parts(v->g, v->scratch, &e, 1);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL && !verify_symbol(v, parts.items[i]))
            return false;
    return true;
}

bool verify_size(struct verifier *v, expr size)
{
    if (!verify_uniform(v, size, TYPE_INDEX, "size"))
        return false;
    if (expr_is_const(size) && size->constant.i < 0)
        return error_set(v->err, "the size %" PRId64 " is negative", size->constant.i);
    return true;
}

bool verify_shape(struct verifier *v, const struct shape *shape)
{
    if (shape->rank < 0 || shape->rank > MAX_RANK)
        return error_set(v->err, "the rank %d is invalid", shape->rank);
    for (int d = 0; d < shape->rank; d++)
        if (!verify_size(v, shape->dims[d]))
            return false;
    return true;
}

bool verify_value(struct verifier *v, const struct value *value)
{
    if (!value || value->id < 0 || value->id >= v->g->values.count ||
        v->g->values.items[value->id] != value)
        return error_set(v->err, "a value does not belong to the graph");
    if (value->type == TYPE_INDEX)
        return error_set(v->err, "value %d is a tensor of indices", value->id);
    if (!verify_shape(v, &value->shape))
        return error_wrap(v->err, "value %d", value->id);
    if (value->data && value->producer)
        return error_set(v->err, "value %d is a constant and has a producer", value->id);
    if (value->data && !shape_is_static(&value->shape))
        return error_set(v->err, "value %d is a constant of symbolic shape", value->id);
    return true;
}

bool verify_source(struct verifier *v, const struct value *value)
{
    if (!verify_value(v, value))
        return false;
    if (!value->data && !v->value_homes[value->id])
        return error_set(v->err, "value %d is read before anything defines it", value->id);
    if (!value->data && !is_in_scope(v->value_homes[value->id]))
        return error_set(v->err, "value %d is read outside its region", value->id);
    return true;
}

bool verify_alike(struct verifier *v, const struct value *from, const struct value *to,
                  int extra_dims)
{
    bool alike = from->type == to->type && from->shape.rank + extra_dims == to->shape.rank;
    for (int d = 0; alike && d < from->shape.rank; d++) {
        expr a = from->shape.dims[d];
        expr b = to->shape.dims[d + extra_dims];
        alike = a == b || !expr_is_const(a) || !expr_is_const(b);
    }
    return alike || error_set(v->err, "value %d does not fit value %d", from->id, to->id);
}

bool verify_new_value(struct verifier *v, const struct value *value, const struct node *producer)
{
    if (v->value_homes[value->id] && !value->is_assembled)
        return error_set(v->err, "value %d is defined twice", value->id);
    if (value->data)
        return error_set(v->err, "value %d is already a constant", value->id);
    if (value->producer != producer && !value->is_assembled)
        return error_set(v->err, "value %d has the wrong producer", value->id);
    v->value_homes[value->id] = v->region;
    return true;
}
