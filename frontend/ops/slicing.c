/* Operators that cut tensors apart, join them, or fill round them. */
#include "frontend/op.h"

struct piece {
    struct value *value;
    expr start;
};

/* A balanced tree of comparisons finds the piece that holds a position. */
static expr load_piece(struct graph *g, const struct nest *map, int axis,
                       const struct piece *pieces, int count)
{
    if (count == 1) {
        struct nest source = *map;
        source.at[axis] = expr_sub(g, map->at[axis], pieces->start);
        return expr_load(g, pieces->value, source.at);
    }
    const int half = count / 2;
    const expr before = load_piece(g, map, axis, pieces, half);
    const expr after = load_piece(g, map, axis, pieces + half, count - half);
    return expr_select(g, expr_less(g, map->at[axis], pieces[half].start), before, after);
}

static struct value *lower_concat(struct graph *g, struct op *op)
{
    struct shape shape = op_input(op, 0)->shape;
    attr_expect(op, "axis");
    const int axis = attr_axis(op, 0, shape.rank);
    struct piece *pieces = arena_array(g->arena, (size_t)op->input_count, sizeof *pieces);
    int count = 0;
    shape.dims[axis] = expr_index(g, 0);
    for (int i = 0; i < op->input_count; i++) {
        struct value *x = op_input_alike(op, i);
        op_expect_rank(op, i, shape.rank, shape.rank);
        for (int d = 0; d < shape.rank; d++)
            if (d != axis)
                shape.dims[d] = op_require_equal(op, shape.dims[d], x->shape.dims[d],
                                                 "the dimensions that are not joined");
        if (!expr_is(x->shape.dims[axis], 0))
            pieces[count++] = (struct piece){x, shape.dims[axis]};
        shape.dims[axis] = expr_add(g, shape.dims[axis], x->shape.dims[axis]);
        op_check_shape(op, &shape);
    }
    if (count <= 1)
        return count == 1 ? pieces->value : op_input(op, 0);
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    return nest_store(g, &map, load_piece(g, &map, axis, pieces, count));
}

/* Equal parts; from opset 18 on, the last may be smaller. */
static struct expr_list even_sizes(struct op *op, expr dim)
{
    struct graph *g = op->g;
    const expr size = expr_ceil_div(g, dim, expr_index(g, op->output_count));
    struct expr_list sizes = {0};
    for (int i = 0; i < op->output_count; i++)
        list_push(g->arena, &sizes, size);
    if (op->opset >= 18 && sizes.count > 0)
        sizes.items[sizes.count - 1] = expr_sub(g, dim, expr_scale(g, size, sizes.count - 1));
    return sizes;
}

static struct value *lower_split(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, 0, x->shape.rank);
    struct expr_list sizes = op_moved_indices(op, "split", 13, 1);
    if (sizes.count == 0)
        sizes = even_sizes(op, x->shape.dims[axis]);
    if (sizes.count != op->output_count ||
        attr_int(op, "num_outputs", sizes.count) != op->output_count)
        op_refuse(op, "the number of parts differs from its %d outputs", op->output_count);
    expr start = expr_index(g, 0);
    for (int i = 0; i < sizes.count; i++) {
        struct shape shape = x->shape;
        shape.dims[axis] = sizes.items[i];
        const struct nest map = nest_begin(op, NODE_MAP, &shape);
        struct nest source = map;
        source.at[axis] = expr_add(g, map.at[axis], start);
        op_set_output(op, i, nest_store(g, &map, expr_load(g, x, source.at)));
        start = expr_add(g, start, sizes.items[i]);
    }
    op_require_equal(op, start, x->shape.dims[axis], "the parts together and the dimension");
    return op->outputs[0];
}

/* A slice's start or end, counted from the front and clamped from `low` to `high`. */
static expr slice_bound(struct graph *g, expr bound, expr dim, expr low, expr high)
{
    if (bound->min >= MAX_ELEMENTS)
        return high;
    if (bound->max <= -MAX_ELEMENTS)
        return expr_min(g, low, high);
    return clamp(g, expr_select(g, at_least(g, bound, 0), bound, expr_add(g, bound, dim)), low,
                 high);
}

struct range {
    expr first;
    expr count;
    int64_t step;
};

static struct range slice_range(struct op *op, expr dim, expr start, expr end, int64_t step)
{
    struct graph *g = op->g;
    if (step == 0)
        op_refuse(op, "a step is 0");
    const expr zero = expr_index(g, 0);
    const expr high = step > 0 ? dim : expr_offset(g, dim, -1);
    const expr first = slice_bound(g, start, dim, zero, high);
    const expr stop = slice_bound(g, end, dim, expr_index(g, step > 0 ? 0 : -1), high);
    const expr length = step > 0 ? expr_sub(g, stop, first) : expr_sub(g, first, stop);
    const expr stride = expr_index(g, step > 0 ? step : -step);
    return (struct range){first, expr_ceil_div(g, expr_max(g, length, zero), stride), step};
}

static struct value *lower_slice(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct expr_list starts = op_moved_indices(op, "starts", 10, 1);
    const struct expr_list ends = op_moved_indices(op, "ends", 10, 2);
    const struct ints steps = op_has_input(op, 4) ? op_ints(op, 4) : (struct ints){0};
    struct axes axes = op_axes(op, op_moved_ints(op, "axes", 10, 3), x->shape.rank);
    if (axes.count == 0 && starts.count <= x->shape.rank)
        axes = axes_between(0, starts.count);
    if (starts.count != axes.count || ends.count != axes.count ||
        (steps.count != 0 && steps.count != axes.count))
        op_refuse(op, "starts, ends, axes and steps must have one entry for each sliced axis");
    struct shape shape = x->shape;
    struct range ranges[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        const int d = axes.items[i];
        ranges[i] = slice_range(op, refresh(g, shape.dims[d]), starts.items[i], ends.items[i],
                                steps.count > 0 ? steps.items[i] : 1);
        shape.dims[d] = ranges[i].count;
    }
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    struct nest source = map;
    for (int i = 0; i < axes.count; i++) {
        const int d = axes.items[i];
        source.at[d] = expr_add(g, ranges[i].first, expr_scale(g, map.at[d], ranges[i].step));
    }
    return nest_store(g, &map, expr_load(g, x, source.at));
}

enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP
};

/* Brings an index into a row of `length` elements. */
static expr fold_back(struct graph *g, enum pad_mode mode, expr index, expr length)
{
    const expr last = expr_offset(g, length, -1);
    if (mode == PAD_EDGE)
        return clamp(g, index, expr_index(g, 0), last);
    if (mode == PAD_WRAP)
        return expr_floor_mod(g, index, length);
    const expr period = expr_scale(g, last, 2);
    const expr phase = expr_floor_mod(g, index, expr_max(g, period, expr_index(g, 1)));
    return expr_min(g, phase, expr_sub(g, period, phase));
}

/* Negative pads crop first, and the padding is made from what is left. */
static expr repeated_index(struct op *op, enum pad_mode mode, expr index, expr dim, expr begin,
                           expr end)
{
    struct graph *g = op->g;
    const expr zero = expr_index(g, 0);
    if (begin->max <= 0 && end->max <= 0)
        return index;
    const expr first = expr_sub(g, zero, expr_min(g, begin, zero));
    const expr length = expr_add(g, expr_sub(g, dim, first), expr_min(g, end, zero));
    op_require(op, at_least(g, length, 1), "an empty dimension has nothing to pad it with");
    return expr_add(g, first, fold_back(g, mode, expr_sub(g, index, first), length));
}

static expr pad_value(struct op *op, enum dtype type)
{
    if (op->opset < 11)
        return expr_number(op->g, type, attr_float(op, "value", 0));
    return op_has_input(op, 2) ? op_scalar(op, 2, 1U << type) : expr_number(op->g, type, 0);
}

static struct value *lower_pad(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const enum pad_mode mode = attr_choice(op, "mode", "constant|reflect|edge|wrap");
    const struct expr_list pads = op_moved_indices(op, "pads", 11, 1);
    const struct axes axes = op_has_input(op, 3) ? op_axes(op, op_ints(op, 3), x->shape.rank)
                                                 : axes_between(0, x->shape.rank);
    if (pads.count != 2 * axes.count)
        op_refuse(op, "there are %d pads, but %d axes need two each", pads.count, axes.count);
    struct shape shape = x->shape;
    for (int i = 0; i < axes.count; i++) {
        const expr added = expr_add(g, pads.items[i], pads.items[axes.count + i]);
        shape.dims[axes.items[i]] = expr_add(g, shape.dims[axes.items[i]], added);
    }
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    struct nest source = map;
    expr inside = expr_bool(g, true);
    for (int i = 0; i < axes.count; i++) {
        const int d = axes.items[i];
        source.at[d] = expr_sub(g, map.at[d], pads.items[i]);
        if (mode == PAD_CONSTANT)
            inside = expr_and(g, inside, expr_within(g, source.at[d], x->shape.dims[d]));
        else
            source.at[d] = repeated_index(op, mode, source.at[d], x->shape.dims[d], pads.items[i],
                                          pads.items[axes.count + i]);
    }
    const expr fill = pad_value(op, x->type);
    return nest_store(g, &map, expr_select(g, inside, expr_load(g, x, source.at), fill));
}

static struct value *lower_trilu(struct graph *g, struct op *op)
{
    op_expect_rank(op, 0, 2, MAX_RANK);
    struct value *x = op_input(op, 0);
    const struct nest map = nest_begin(op, NODE_MAP, &x->shape);
    const expr *corner = map.at + x->shape.rank - 2;
    const expr diagonal = expr_cast(g, TYPE_I64, expr_sub(g, corner[1], corner[0]));
    const expr k =
        op_has_input(op, 1) ? op_scalar(op, 1, 1U << TYPE_I64) : number_like(g, diagonal, 0);
    const expr kept = attr_flag(op, "upper", true) ? expr_less_equal(g, k, diagonal)
                                                   : expr_less_equal(g, diagonal, k);
    const expr element = expr_load(g, x, map.at);
    return nest_store(g, &map, expr_select(g, kept, element, number_like(g, element, 0)));
}

static const struct op_row rows[] = {
    {"Concat", 4, 1, VARIADIC, ANY_TYPE, lower_concat, 0},
    {"Pad", 2, 1, 1, ANY_TYPE, lower_pad, 0},
    {"Pad", 11, 2, 3, ANY_TYPE, lower_pad, 0},
    {"Pad", 18, 2, 4, ANY_TYPE, lower_pad, 0},
    {"Slice", 1, 1, 1, ANY_TYPE, lower_slice, 0},
    {"Slice", 10, 3, 5, ANY_TYPE, lower_slice, 0},
    {"Split", 2, 1, 1, ANY_TYPE, lower_split, 0},
    {"Split", 13, 1, 2, ANY_TYPE, lower_split, 0},
    {"Trilu", 14, 1, 2, ANY_TYPE, lower_trilu, 0},
};

const struct op_family slicing_ops = {"", rows, COUNT_OF(rows)};
