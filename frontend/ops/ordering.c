/* Operators that run along an axis in order, sort it, or keep some of it. */
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/selection.h"

#include "ir/control.h"

enum {
    /* Of doubling, which then covers any dimension. */
    MOST_ROUNDS = 31
};

static struct value *lower_cumulative(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct ints axes = op_ints(op, 1);
    if (axes.count != 1)
        op_refuse(op, "the axis must have exactly one element");
    const int axis = op_axis(op, axes.items[0], x->shape.rank);
    const int skipped = attr_flag(op, "exclusive", false);
    const bool reverse = attr_flag(op, "reverse", false);
    struct nest scan = nest_along(g, NODE_SCAN, &x->shape, axis);
    const expr step = scan.at[axis];
    if (reverse)
        scan.at[axis] = expr_sub(g, expr_offset(g, x->shape.dims[axis], -1), step);
    const expr source = expr_offset(g, scan.at[axis], reverse ? skipped : -skipped);
    expr term = widen(g, load_along(g, x, &scan, axis, source));
    term = expr_select(g, at_least(g, step, skipped), term,
                       number_like(g, term, op->variant == OP_MUL));
    const expr result = node_accumulate(g, scan.node, (enum expr_op)op->variant, term);
    return nest_store_as(g, &scan, x->type, result);
}

/* log(exp(a) + exp(b)), in a form that neither overflows nor subtracts infinities. */
static expr add_logarithms(struct graph *g, expr a, expr b)
{
    const expr larger = expr_max(g, a, b);
    const expr gap =
        zero_unless(g, expr_not(g, expr_equal(g, a, b)), expr_sub(g, expr_min(g, a, b), larger));
    return expr_add(g, larger, expr_unary(g, OP_LOG1P, expr_unary(g, OP_EXP, gap)));
}

/* A scan cannot combine by this sum, so each round doubles the span that an element covers. */
static struct value *lower_log_cumulative(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, 0, x->shape.rank);
    int32_t spans[MOST_ROUNDS];
    expr rounds = expr_index(g, 0);
    for (int i = 0; i < MOST_ROUNDS; i++) {
        spans[i] = 1 << i;
        const expr is_needed = expr_less(g, expr_index(g, spans[i]), x->shape.dims[axis]);
        rounds = expr_add(g, rounds, zero_unless(g, is_needed, expr_index(g, 1)));
    }
    struct value *table = make_vector(g, TYPE_I32, MOST_ROUNDS, spans, TYPE_I32);
    struct value *sums = convert_value(op, x, dtype_for_arithmetic(x->type));
    struct loop *loop = loop_begin(g, rounds);
    sums = loop_carry(g, loop, sums, 0);
    const expr span = load_place(g, table, (expr[]){loop_counter(loop)});
    const struct nest map = map_begin(op, &sums->shape);
    const expr place = expr_sub(g, map.at[axis], span);
    const expr earlier = clamp(g, place, expr_index(g, 0), map.at[axis]);
    const expr own = expr_load(g, sums, map.at);
    const expr joined = add_logarithms(g, own, load_along(g, sums, &map, axis, earlier));
    sums = nest_store(g, &map, expr_select(g, at_least(g, place, 0), joined, own));
    return convert_value(op, loop_end(g, loop, expr_bool(g, true), &sums, NULL, 0)[0], x->type);
}

static struct value *lower_top_k(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, -1, x->shape.rank);
    const bool largest = op->opset < 11 || attr_flag(op, "largest", true);
    attr_ignore(op, "sorted");
    const expr k = op->opset < 10 ? expr_index(g, attr_size(op, "k", 0, -1)) : op_index(op, 1);
    op_require(op, expr_and(g, at_least(g, k, 0), expr_less_equal(g, k, x->shape.dims[axis])),
               "k must be from 0 to the size of axis %d", axis);
    struct value *order = sorted_places(op, x, axis, largest, k);
    const struct nest map = map_resized(op, x, axis, refresh(g, k));
    const expr place = load_place(g, order, map.at);
    struct value *values = nest_store(g, &map, load_along(g, x, &map, axis, place));
    op_set_output(op, 1, nest_store_as(g, &map, TYPE_I64, place));
    return values;
}

static struct value *lower_non_zero(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct selection chosen = select_nonzero(op, x, shape_size(g, &x->shape));
    const struct shape shape = {2, {expr_index(g, x->shape.rank), chosen.count}};
    const struct nest map = map_begin(op, &shape);
    const struct position found =
        shape_unflatten(g, &x->shape, load_place(g, chosen.places, &map.at[1]));
    return nest_store(g, &map, pick_entry(g, found.at, x->shape.rank, map.at[0]));
}

/* Input 0, flattened if the node names no axis. */
static struct value *input_along_axis(struct graph *g, struct op *op, int *axis)
{
    struct value *x = op_input(op, 0);
    if (!attr_present(op, "axis"))
        x = reshape_value(op, x, &(struct shape){1, {shape_size(g, &x->shape)}});
    *axis = attr_axis(op, 0, x->shape.rank);
    return x;
}

static struct value *take_slices(struct op *op, struct value *x, int axis, struct value *places)
{
    const struct nest map = map_resized(op, x, axis, places->shape.dims[0]);
    const expr index = load_place(op->g, places, &map.at[axis]);
    return nest_store(op->g, &map, load_along(op->g, x, &map, axis, index));
}

static struct value *lower_compress(struct graph *g, struct op *op)
{
    int axis = 0;
    struct value *x = input_along_axis(g, op, &axis);
    struct value *condition = op_input_of(op, 1, BOOLS);
    op_expect_rank(op, 1, 1, 1);
    const expr length = expr_min(g, condition->shape.dims[0], x->shape.dims[axis]);
    return take_slices(op, x, axis, select_nonzero(op, condition, length).places);
}

/* The slices of a tensor along an axis, each as a row of `width` elements. */
struct slices {
    struct value *x;
    int axis;
    struct shape shape; /* of one, with 1 at the axis */
    expr count;
    expr width;
};

static expr slice_element(struct graph *g, const struct slices *slices, expr slice, expr column)
{
    struct position position = shape_unflatten(g, &slices->shape, column);
    position.at[slices->axis] = slice;
    return load_wide(g, slices->x, position.at);
}

/* Sorts by one column after another, starting with that which matters least. */
static struct value *sort_slices(struct graph *g, struct op *op, const struct slices *slices)
{
    if (slices->x->shape.rank == 1)
        return sorted_places(op, slices->x, 0, false, NULL);
    struct nest map = line_begin(op, NODE_MAP, slices->count);
    struct value *order = nest_store_as(g, &map, TYPE_I32, map.at[0]);
    struct loop *loop = loop_begin(g, slices->width);
    order = loop_carry(g, loop, order, 0);
    const expr column = expr_sub(g, expr_offset(g, slices->width, -1), loop_counter(loop));
    map = line_begin(op, NODE_MAP, slices->count);
    struct value *keys =
        nest_store(g, &map, slice_element(g, slices, load_place(g, order, map.at), column));
    order = take_slices(op, order, 0, sorted_places(op, keys, 0, false, NULL));
    return loop_end(g, loop, expr_bool(g, true), &order, NULL, 0)[0];
}

/* Chooses each rank in the order whose slice differs from the one before. NaN equals NaN. */
static struct selection find_groups(struct graph *g, struct op *op, const struct slices *slices,
                                    struct value *order)
{
    const struct nest row = line_begin(op, NODE_REDUCE, slices->count);
    const expr column = node_add_inner(g, row.node, slices->width);
    const expr before = expr_max(g, expr_offset(g, row.at[0], -1), expr_index(g, 0));
    const expr a = slice_element(g, slices, load_place(g, order, row.at), column);
    const expr b = slice_element(g, slices, load_place(g, order, &before), column);
    const expr is_same = expr_or(g, expr_equal(g, a, b), expr_and(g, is_nan(g, a), is_nan(g, b)));
    const expr differences = nest_sum(g, &row, expr_cast(g, TYPE_I32, expr_not(g, is_same)));
    struct value *starts = nest_store(
        g, &row, expr_or(g, equals(g, row.at[0], 0), expr_cast(g, TYPE_BOOL, differences)));
    return select_nonzero(op, starts, slices->count);
}

static struct value *count_members(struct graph *g, struct op *op, const struct selection *groups,
                                   expr total)
{
    const struct nest map = line_begin(op, NODE_MAP, groups->count);
    const expr next = expr_offset(g, map.at[0], 1);
    const expr end = expr_select(g, expr_less(g, next, groups->count),
                                 load_place(g, groups->places, &next), total);
    return nest_store_as(g, &map, TYPE_I64,
                         expr_sub(g, end, load_place(g, groups->places, map.at)));
}

static struct value *invert_order(struct graph *g, struct op *op, struct value *order)
{
    struct value *base = zeros_of(op, TYPE_I32, &order->shape);
    const struct nest scatter = nest_begin(op, NODE_SCATTER, &order->shape);
    const expr place = load_place(g, order, scatter.at);
    return node_scatter(g, scatter.node, base, &place, expr_cast(g, TYPE_I32, scatter.at[0]),
                        COMBINE_REPLACE, NULL);
}

static struct value *lower_unique(struct graph *g, struct op *op)
{
    struct slices slices = {0};
    slices.x = input_along_axis(g, op, &slices.axis);
    slices.shape = slices.x->shape;
    slices.count = slices.shape.dims[slices.axis];
    slices.shape.dims[slices.axis] = expr_index(g, 1);
    slices.width = shape_size(g, &slices.shape);
    struct value *order = sort_slices(g, op, &slices);
    const struct selection groups = find_groups(g, op, &slices, order);
    struct value *firsts = take_slices(op, order, 0, groups.places);
    struct value *counts = count_members(g, op, &groups, slices.count);

    struct value *ranks = invert_order(g, op, order);
    const struct nest map = line_begin(op, NODE_MAP, slices.count);
    const expr rank = load_place(g, ranks, map.at);
    struct value *inverse = nest_store(g, &map, plus(g, expr_load(g, groups.so_far, &rank), -1));
    if (!attr_flag(op, "sorted", true)) {
        struct value *by_appearance = sorted_places(op, firsts, 0, false, NULL);
        firsts = take_slices(op, firsts, 0, by_appearance);
        counts = take_slices(op, counts, 0, by_appearance);
        inverse = take_slices(op, invert_order(g, op, by_appearance), 0, inverse);
    }
    op_set_output(op, 1, convert_value(op, firsts, TYPE_I64));
    op_set_output(op, 2, convert_value(op, inverse, TYPE_I64));
    op_set_output(op, 3, counts);
    return take_slices(op, slices.x, slices.axis, firsts);
}

const struct op_row ordering_ops[] = {
    {"Compress", 9, 2, 2, ANY_TYPE, lower_compress, 0},
    {"CumProd", 26, 2, 2, NUMBERS, lower_cumulative, OP_MUL},
    {"CumSum", 11, 2, 2, NUMBERS, lower_cumulative, OP_ADD},
    {"LogCumSumExp", 29, 1, 1, FLOATS, lower_log_cumulative, 0},
    {"NonZero", 9, 1, 1, NUMBERS | BOOLS, lower_non_zero, 0},
    {"TopK", 1, 1, 1, NUMBERS, lower_top_k, 0},
    {"TopK", 10, 2, 2, NUMBERS, lower_top_k, 0},
    {"Unique", 11, 1, 1, NUMBERS | BOOLS, lower_unique, 0},
    {0},
};
