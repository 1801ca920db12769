#include "frontend/ops/common/pieces.h"

#include "ir/text.h"

struct piece {
    struct value *value;
    expr start;
};

/* A balanced tree of comparisons finds the piece that holds a position. */
static expr load_piece(struct graph *g, const struct nest *map, int axis,
                       const struct piece *pieces, int count)
{
    if (count == 1)
        return load_along(g, pieces->value, map, axis, expr_sub(g, map->at[axis], pieces->start));
    const int half = count / 2;
    const expr before = load_piece(g, map, axis, pieces, half);
    const expr after = load_piece(g, map, axis, pieces + half, count - half);
    return expr_select(g, expr_less(g, map->at[axis], pieces[half].start), before, after);
}

/* Dimension `d` of `x` beside `dim`, which is that of the values before it, of `length` together.
 * As in ONNX Runtime, a value that adds nothing need not fit the others. */
static expr join_dims(struct op *op, expr dim, expr length, const struct value *x, int axis, int d)
{
    struct graph *g = op->g;
    static const char what[] = "the dimensions that are not joined";
    const expr own = x->shape.dims[d];
    if (own == dim)
        return dim;
    const expr is_first = equals(g, refresh(g, length), 0);
    const expr adds_nothing = equals(g, refresh(g, x->shape.dims[axis]), 0);
    const expr may_differ = expr_or(g, is_first, adds_nothing);
    if (!expr_is(may_differ, 0))
        op_trust_names(op, &dim, 1, &own, 1);
    if (expr_is(may_differ, 0) || op_assume_equal(op, dim, own, "an operand may be empty"))
        return op_require_equal(op, dim, own, what);
    op_require(op, expr_or(g, may_differ, expr_equal(g, dim, own)),
               "%s must be equal, but are %s and %s", what, expr_to_text(g, dim),
               expr_to_text(g, own));
    return expr_select(g, expr_and(g, is_first, expr_not(g, adds_nothing)), own, dim);
}

struct value *concat_values(struct op *op, struct value *const *values, int count, int axis)
{
    struct graph *g = op->g;
    struct shape shape = values[0]->shape;
    struct piece *pieces = arena_array(g->arena, (size_t)count, sizeof *pieces);
    int filled = 0;
    shape.dims[axis] = expr_index(g, 0);
    for (int i = 0; i < count; i++) {
        struct value *x = values[i];
        for (int d = 0; d < shape.rank; d++)
            if (d != axis)
                shape.dims[d] = join_dims(op, shape.dims[d], shape.dims[axis], x, axis, d);
        if (!expr_is(x->shape.dims[axis], 0))
            pieces[filled++] = (struct piece){x, shape.dims[axis]};
        shape.dims[axis] = expr_add(g, shape.dims[axis], x->shape.dims[axis]);
        op_check_shape(op, &shape);
    }
    if (filled <= 1)
        return filled == 1 ? pieces->value : values[0];
    const struct nest map = map_begin(op, &shape);
    return nest_store(g, &map, load_piece(g, &map, axis, pieces, filled));
}

struct value *take_range(struct op *op, struct value *x, int axis, expr first, expr count)
{
    const struct nest map = map_resized(op, x, axis, count);
    const expr index = expr_add(op->g, first, map.at[axis]);
    return nest_store(op->g, &map, load_along(op->g, x, &map, axis, index));
}

struct value *pad_with_zeros(struct op *op, struct value *x, int axis, expr length)
{
    const struct nest map = map_resized(op, x, axis, length);
    const expr inside = expr_less(op->g, map.at[axis], x->shape.dims[axis]);
    return nest_store(op->g, &map, zero_unless(op->g, inside, expr_load(op->g, x, map.at)));
}

struct value_list split_value(struct op *op, struct value *x, int axis, struct expr_list sizes)
{
    struct graph *g = op->g;
    struct value_list parts = {0};
    expr start = expr_index(g, 0);
    for (int i = 0; i < sizes.count; i++) {
        list_push(g->arena, &parts, take_range(op, x, axis, start, sizes.items[i]));
        start = expr_add(g, start, sizes.items[i]);
    }
    op_require_equal(op, start, x->shape.dims[axis], "the parts together and the dimension");
    return parts;
}

struct value *add_dimension(struct op *op, struct value *x, int axis)
{
    const struct shape one = {1, {expr_index(op->g, 1)}};
    const struct shape shape = shape_spliced(op, &x->shape, axis, axis, &one);
    return reshape_value(op, x, &shape);
}

struct value *take_slice(struct op *op, struct value *x, int axis, expr index)
{
    const struct shape shape = shape_spliced(op, &x->shape, axis, axis + 1, &(struct shape){0});
    const struct nest map = map_begin(op, &shape);
    struct position source = {0};
    for (int d = 0; d < x->shape.rank; d++)
        source.at[d] = d == axis ? index : map.at[d - (d > axis)];
    return nest_store(op->g, &map, expr_load(op->g, x, source.at));
}

struct value *transpose_value(struct op *op, struct value *x, const int *order)
{
    struct shape shape = {.rank = x->shape.rank};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = x->shape.dims[order[d]];
    const struct nest map = map_begin(op, &shape);
    struct position source = {0};
    for (int d = 0; d < shape.rank; d++)
        source.at[order[d]] = map.at[d];
    return nest_store(op->g, &map, expr_load(op->g, x, source.at));
}

struct value *move_dimension(struct op *op, struct value *x, int from, int to)
{
    int order[MAX_RANK] = {0};
    for (int d = 0; d < x->shape.rank; d++) {
        const int among_others = d - (d > to);
        order[d] = d == to ? from : among_others + (among_others >= from);
    }
    return from == to ? x : transpose_value(op, x, order);
}

struct value *scalar_value(struct op *op, expr element, int rank)
{
    struct shape shape = {0};
    for (int d = 0; d < rank; d++)
        shape_append(op, &shape, expr_index(op->g, 1));
    return filled_with(op, &shape, element);
}

void require_element_indices(struct op *op, int axis)
{
    const struct shape *data = &op_input(op, 0)->shape;
    const struct shape *indices = &op_expect_rank(op, 1, data->rank, data->rank)->shape;
    for (int d = 0; d < data->rank; d++)
        if (d != axis)
            op_require(op, expr_less_equal(op->g, indices->dims[d], data->dims[d]),
                       "dimension %d of the indices is larger than the data's", d);
}

struct value *convert_value(struct op *op, struct value *x, enum dtype type)
{
    if (x->type == type)
        return x;
    const struct nest map = map_begin(op, &x->shape);
    return nest_store_as(op->g, &map, type, expr_load(op->g, x, map.at));
}
