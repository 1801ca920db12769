/* Operators that cut tensors apart, join them, or fill round them. */
#include "frontend/ops/common/pieces.h"

/* PyTorch lets an empty vector stand for nothing, beside tensors of any rank. */
static bool is_placeholder(const struct value *x)
{
    return x->shape.rank == 1 && expr_is(x->shape.dims[0], 0);
}

static struct value *lower_concat(struct graph *g, struct op *op)
{
    int rank = op_input(op, 0)->shape.rank;
    for (int i = 1; i < op->input_count; i++)
        if (!is_placeholder(op_input_alike(op, i)) && rank == 1)
            rank = op_input(op, i)->shape.rank;
    attr_expect(op, "axis");
    const int axis = attr_axis(op, 0, rank);
    /* As in ONNX Runtime, an operand that adds nothing need not fit the others. */
    struct value_list filled = {0};
    struct value *first = NULL;
    for (int i = 0; i < op->input_count; i++) {
        struct value *x = op_input(op, i);
        if (rank > 1 && is_placeholder(x))
            continue;
        op_expect_rank(op, i, rank, rank);
        first = first ? first : x;
        if (!expr_is(x->shape.dims[axis], 0))
            list_push(g->arena, &filled, x);
    }
    return filled.count > 0 ? concat_values(op, filled.items, filled.count, axis) : first;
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
    (void)g;
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, 0, x->shape.rank);
    struct expr_list sizes = op_moved_indices(op, "split", 13, 1);
    if (sizes.count == 0)
        sizes = even_sizes(op, x->shape.dims[axis]);
    if (sizes.count != op->output_count ||
        attr_int(op, "num_outputs", sizes.count) != op->output_count)
        op_refuse(op, "the number of parts differs from its %d outputs", op->output_count);
    const struct value_list parts = split_value(op, x, axis, sizes);
    for (int i = 0; i < parts.count; i++)
        op_set_output(op, i, parts.items[i]);
    return NULL;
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

/* Exporters write the largest integer for an omitted end, also when they step backwards. */
static expr is_omitted_end(struct graph *g, expr end)
{
    if (!expr_is_const(end) && end->moment == 0)
        return expr_bool(g, false);
    return at_least(g, end, INT32_MAX);
}

struct range {
    expr first;
    expr count;
    expr step;
};

static struct range slice_range(struct op *op, expr dim, expr start, expr end, expr step)
{
    struct graph *g = op->g;
    op_require(op, expr_not(g, equals(g, step, 0)), "a step is 0");
    const expr zero = expr_index(g, 0);
    const expr forwards = at_least(g, step, 0);
    const expr low = expr_select(g, forwards, zero, expr_index(g, -1));
    const expr high = expr_add(g, dim, low);
    const expr first = slice_bound(g, start, dim, zero, high);
    const expr runs_to_front = expr_and(g, expr_not(g, forwards), is_omitted_end(g, end));
    end = expr_select(g, runs_to_front, expr_index(g, -MAX_ELEMENTS), end);
    const expr stop = slice_bound(g, end, dim, low, high);
    const expr length =
        expr_select(g, forwards, expr_sub(g, stop, first), expr_sub(g, first, stop));
    const expr stride = expr_max(g, expr_max(g, step, expr_scale(g, step, -1)), expr_index(g, 1));
    /* A step beyond the dimension is never taken, and would only make the indices wide. */
    const expr taken = expr_is_const(step) ? step : clamp(g, step, expr_scale(g, dim, -1), dim);
    return (struct range){first, expr_ceil_div(g, expr_max(g, length, zero), stride), taken};
}

static struct value *lower_slice(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct expr_list starts = op_moved_indices(op, "starts", 10, 1);
    const struct expr_list ends = op_moved_indices(op, "ends", 10, 2);
    const struct expr_list steps = op_has_input(op, 4) ? op_indices(op, 4) : (struct expr_list){0};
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
                                steps.count > 0 ? steps.items[i] : expr_index(g, 1));
        shape.dims[d] = ranges[i].count;
    }
    const struct nest map = map_begin(op, &shape);
    struct nest source = map;
    for (int i = 0; i < axes.count; i++) {
        const int d = axes.items[i];
        source.at[d] = expr_add(g, ranges[i].first, expr_mul(g, map.at[d], ranges[i].step));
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
    const struct nest map = map_begin(op, &shape);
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
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const struct nest map = map_begin(op, &x->shape);
    const expr *corner = map.at + x->shape.rank - 2;
    const expr diagonal = expr_cast(g, TYPE_I64, expr_sub(g, corner[1], corner[0]));
    const expr k =
        op_has_input(op, 1) ? op_scalar(op, 1, 1U << TYPE_I64) : number_like(g, diagonal, 0);
    const expr kept = attr_flag(op, "upper", true) ? expr_less_equal(g, k, diagonal)
                                                   : expr_less_equal(g, diagonal, k);
    const expr element = expr_load(g, x, map.at);
    return nest_store(g, &map, zero_unless(g, kept, element));
}

const struct op_row slicing_ops[] = {
    {"Concat", 4, 1, VARIADIC, ANY_TYPE, lower_concat, 0},
    {"Pad", 2, 1, 1, ANY_TYPE, lower_pad, 0},
    {"Pad", 11, 2, 3, ANY_TYPE, lower_pad, 0},
    {"Pad", 18, 2, 4, ANY_TYPE, lower_pad, 0},
    {"Slice", 1, 1, 1, ANY_TYPE, lower_slice, 0},
    {"Slice", 10, 3, 5, ANY_TYPE, lower_slice, 0},
    {"Split", 2, 1, 1, ANY_TYPE, lower_split, 0},
    {"Split", 13, 1, 2, ANY_TYPE, lower_split, 0},
    {"Trilu", 14, 1, 2, ANY_TYPE, lower_trilu, 0},
    {0},
};
