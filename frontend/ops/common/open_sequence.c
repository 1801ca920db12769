#include "frontend/ops/common/open_sequence.h"

#include "frontend/ops/common/pieces.h"

struct datum *open_sequence(struct op *op, enum datum_kind kind, struct value *whole, int axis)
{
    struct datum *sequence = tensor_datum(op->g->arena, whole);
    sequence->kind = kind;
    sequence->axis = axis;
    return sequence;
}

struct datum *split_evenly(struct op *op, struct value *x, int axis, expr count, expr size)
{
    const struct shape after = shape_between(&x->shape, axis + 1, x->shape.rank);
    struct shape shape = shape_between(&x->shape, 0, axis);
    shape_append(op, &shape, count);
    if (size) {
        op_require_equal(op, x->shape.dims[axis], expr_mul(op->g, count, size),
                         "the dimension and its parts of one size");
        shape_append(op, &shape, size);
    }
    shape_extend(op, &shape, &after);
    struct value *stack = move_dimension(op, reshape_value(op, x, &shape), axis, 0);
    return open_sequence(op, DATUM_STACKED, stack, 0);
}

struct datum *prepend_tensors(struct op *op, struct value_list first, const struct datum *sequence)
{
    struct value *rest = sequence->tensors.items[0];
    struct value_list parts = {0};
    for (int n = 0; n < first.count; n++) {
        struct value *x = first.items[n];
        if (sequence->kind == DATUM_STACKED)
            x = add_dimension(op, x, 0);
        if (x->type != rest->type || x->shape.rank != rest->shape.rank)
            op_refuse(op, "the tensors of a sequence of open length differ in type or rank");
        list_push(op->g->arena, &parts, x);
    }
    list_push(op->g->arena, &parts, rest);
    struct value *whole = concat_values(op, parts.items, parts.count, sequence->axis);
    return open_sequence(op, sequence->kind, whole, sequence->axis);
}

struct value *concat_open_sequence(struct op *op, const struct datum *sequence, int64_t axis,
                                   bool new_axis)
{
    struct value *whole = sequence->tensors.items[0];
    if (sequence->kind == DATUM_JOINED) {
        if (new_axis || op_axis(op, axis, whole->shape.rank) != sequence->axis)
            op_refuse(op, "the tensors may differ in dimension %d, so only that can be joined",
                      sequence->axis);
        return whole;
    }
    const int place = op_axis(op, axis, whole->shape.rank - !new_axis);
    whole = move_dimension(op, whole, 0, place);
    if (new_axis)
        return whole;
    const struct shape after = shape_between(&whole->shape, place + 2, whole->shape.rank);
    struct shape shape = shape_between(&whole->shape, 0, place);
    shape_append(op, &shape, size_between(op->g, &whole->shape, place, place + 2));
    shape_extend(op, &shape, &after);
    return reshape_value(op, whole, &shape);
}
