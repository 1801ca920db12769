/* Operators that keep every element and only arrange or repeat them. */
#include "frontend/ops/common/pieces.h"

#include "ir/text.h"

#include <string.h>

enum {
    FEW_RESHAPES = 20
};

#define NOTHING_TO_COPY "entry %d of the shape is 0, but the input has no such dimension to copy"

static struct value *lower_identity(struct graph *g, struct op *op)
{
    (void)g;
    op_set_result(op, 0, op_operand(op, 0));
    return NULL;
}

static void append_factors(struct graph *g, struct expr_list *factors, expr x)
{
    if (x->op != OP_MUL) {
        list_push(g->arena, factors, x);
        return;
    }
    for (int i = 0; i < x->count; i++)
        append_factors(g, factors, x->args[i]);
}

static struct expr_list factorise(struct graph *g, const struct shape *shape)
{
    struct expr_list factors = {0};
    for (int d = 0; d < shape->rank; d++)
        append_factors(g, &factors, refresh(g, shape->dims[d]));
    return factors;
}

/* The dimension that -1 stands for. Common factors cancel first, so that it stays simple. */
static expr infer_dim(struct op *op, const struct shape *whole, const struct shape *others)
{
    struct graph *g = op->g;
    const struct expr_list above = factorise(g, whole);
    const struct expr_list below = factorise(g, others);
    expr dividend = expr_index(g, 1);
    expr divisor = expr_index(g, 1);
    for (int b = 0; b < below.count; b++) {
        int a = 0;
        while (a < above.count && above.items[a] != below.items[b])
            a++;
        if (a < above.count && !expr_is(below.items[b], 0))
            above.items[a] = expr_index(g, 1);
        else
            divisor = expr_mul(g, divisor, below.items[b]);
    }
    for (int a = 0; a < above.count; a++)
        dividend = expr_mul(g, dividend, above.items[a]);
    op_require(op, at_least(g, divisor, 1), "a size of -1 cannot be inferred beside a size of 0");
    return expr_floor_div(g, dividend, divisor);
}

/* Adds the graph's to `count`, and stops once there are more than a few. */
static int count_reshapes(const Onnx__GraphProto *graph, int count)
{
    for (size_t i = 0; i < graph->n_node && count <= FEW_RESHAPES; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        count += node->op_type && strcmp(node->op_type, "Reshape") == 0;
        for (size_t a = 0; a < node->n_attribute; a++)
            if (node->attribute[a]->g)
                count = count_reshapes(node->attribute[a]->g, count);
    }
    return count;
}

/* A target of 0 copies the input's dimension, and a symbolic target may turn out to be 0. */
static expr resolve_zero(struct op *op, expr target, const struct shape *input, int d)
{
    struct graph *g = op->g;
    if (expr_is(target, 0) && d >= input->rank)
        op_refuse(op, NOTHING_TO_COPY, d);
    if (expr_is(target, 0))
        return input->dims[d];
    if (d >= input->rank || expr_is_const(target) || target == refresh(g, input->dims[d]))
        return target;
    const expr is_literal = expr_or(g, at_least(g, target, 1), equals(g, input->dims[d], 0));
    const char *what = "a size of 0 in the shape copies the input's";
    /* Each choice nests in all later sizes, which a model with many cannot afford. */
    if (count_reshapes(op->lowering->model->graph, 0) <= FEW_RESHAPES)
        return op_assume(op, is_literal, what)
                   ? target
                   : expr_select(g, equals(g, target, 0), input->dims[d], target);
    if (op_guess_true(op, is_literal, what))
        return target;
    op_require(op, equals(g, target, 0), "entry %d of the shape, %s, is negative", d,
               expr_to_text(g, target));
    return input->dims[d];
}

/* Works out at run time which entries copy a dimension and which one is inferred. */
static struct shape resolve_open(struct op *op, struct expr_list target, const struct shape *input,
                                 bool zero_copies)
{
    struct graph *g = op->g;
    const expr one = expr_index(g, 1);
    expr others = one;
    expr inferred_count = expr_index(g, 0);
    for (int d = 0; d < target.count; d++) {
        expr entry = target.items[d];
        if (zero_copies && d >= input->rank)
            op_require(op, expr_not(g, equals(g, entry, 0)), NOTHING_TO_COPY, d);
        if (zero_copies && d < input->rank)
            entry = expr_select(g, equals(g, entry, 0), input->dims[d], entry);
        const expr is_inferred = equals(g, target.items[d], -1);
        others = expr_mul(g, others, expr_select(g, is_inferred, one, entry));
        inferred_count =
            expr_add(g, inferred_count, expr_select(g, is_inferred, one, expr_index(g, 0)));
        target.items[d] = entry;
    }
    op_require(op, expr_less_equal(g, inferred_count, expr_min(g, others, one)),
               "a size of -1 cannot be inferred beside another, or beside a size of 0");
    const expr rest = expr_floor_div(g, shape_size(g, input), expr_max(g, others, one));
    for (int d = 0; d < target.count; d++)
        target.items[d] = expr_select(g, equals(g, target.items[d], -1), rest, target.items[d]);
    return shape_from_list(op, target);
}

static struct shape resolve_known(struct op *op, struct expr_list target, const struct shape *input,
                                  bool zero_copies)
{
    int inferred = -1;
    for (int d = 0; d < target.count; d++) {
        if (expr_is(target.items[d], -1) && inferred < 0) {
            inferred = d;
            target.items[d] = expr_index(op->g, 1);
        } else if (zero_copies) {
            target.items[d] = resolve_zero(op, target.items[d], input, d);
        }
    }
    struct shape shape = shape_from_list(op, target);
    if (inferred >= 0)
        shape.dims[inferred] = infer_dim(op, input, &shape);
    return shape;
}

static struct value *lower_reshape(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct expr_list target = op_indices(op, 1);
    const bool zero_copies = !attr_flag(op, "allowzero", false);
    /* An entry that comes from data may turn out to be 0 or -1. */
    bool open = false;
    for (int d = 0; d < target.count; d++)
        open = open || (target.items[d]->moment > 0 && target.items[d]->min < 0);
    const struct shape shape = open ? resolve_open(op, target, &x->shape, zero_copies)
                                    : resolve_known(op, target, &x->shape, zero_copies);
    op_require_equal(op, shape_size(g, &x->shape), shape_size(g, &shape),
                     "the numbers of elements before and after");
    return reshape_value(op, x, &shape);
}

static struct value *lower_flatten(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int rank = x->shape.rank;
    const int axis = attr_int(op, "axis", 1) == rank ? rank : attr_axis(op, 1, rank);
    const struct shape shape = {
        2, {size_between(g, &x->shape, 0, axis), size_between(g, &x->shape, axis, rank)}};
    return reshape_value(op, x, &shape);
}

static struct value *lower_squeeze(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct axes axes = op_axes(op, op_moved_ints(op, "axes", 13, 1), x->shape.rank);
    struct shape shape = {0};
    for (int d = 0; d < x->shape.rank; d++) {
        const expr dim = refresh(g, x->shape.dims[d]);
        if (axes_have(&axes, d))
            op_require_equal(op, dim, expr_index(g, 1), "a squeezed dimension and 1");
        else if (axes.count > 0 || !op_guess(op, equals(g, dim, 1), "its rank depends on sizes"))
            shape_append(op, &shape, dim);
    }
    return reshape_value(op, x, &shape);
}

static struct value *lower_unsqueeze(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    if (op->opset < 13)
        attr_expect(op, "axes");
    const struct ints list = op_moved_ints(op, "axes", 13, 1);
    const int rank = x->shape.rank + list.count;
    const struct axes axes = op_axes(op, list, rank);
    struct shape shape = {0};
    for (int d = 0, kept = 0; d < rank; d++)
        shape_append(op, &shape, axes_have(&axes, d) ? expr_index(g, 1) : x->shape.dims[kept++]);
    return reshape_value(op, x, &shape);
}

static struct value *lower_transpose(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_input(op, 0);
    const int rank = x->shape.rank;
    struct axes order = op_axes(op, attr_ints(op, "perm"), rank);
    if (order.count != 0 && order.count != rank)
        op_refuse(op, "attribute 'perm' has %d entries, but the rank is %d", order.count, rank);
    for (int d = 0; order.count == 0 && d < rank; d++)
        order.items[d] = rank - 1 - d;
    return transpose_value(op, x, order.items);
}

static struct value *lower_depth_to_space(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 4, 4);
    const expr *dims = x->shape.dims;
    const expr block = attr_count(op, "blocksize");
    const expr area = expr_mul(g, block, block);
    const expr depth = op_divide_exactly(op, dims[1], area, "the channels");
    const bool depth_first = attr_choice(op, "mode", "DCR|CRD") == 0;
    const struct shape shape = {
        4, {dims[0], depth, expr_mul(g, dims[2], block), expr_mul(g, dims[3], block)}};
    const struct nest map = map_begin(op, &shape);
    const expr cell = expr_add(g, expr_mul(g, expr_floor_mod(g, map.at[2], block), block),
                               expr_floor_mod(g, map.at[3], block));
    const expr channel = depth_first ? expr_add(g, expr_mul(g, cell, depth), map.at[1])
                                     : expr_add(g, expr_mul(g, map.at[1], area), cell);
    const expr source[] = {map.at[0], channel, expr_floor_div(g, map.at[2], block),
                           expr_floor_div(g, map.at[3], block)};
    return nest_store(g, &map, expr_load(g, x, source));
}

static struct value *lower_space_to_depth(struct graph *g, struct op *op)
{
    static const int cells_first[MAX_RANK] = {0, 3, 5, 1, 2, 4};
    static const int channels_first[MAX_RANK] = {0, 1, 3, 5, 2, 4};
    struct value *x = op_expect_rank(op, 0, 4, 4);
    const expr *dims = x->shape.dims;
    const expr block = attr_count(op, "blocksize");
    const expr height = op_divide_exactly(op, dims[2], block, "the rows");
    const expr width = op_divide_exactly(op, dims[3], block, "the columns");
    x = reshape_value(op, x, &(struct shape){6, {dims[0], dims[1], height, block, width, block}});
    x = transpose_value(op, x,
                        attr_choice(op, "mode", "DCR|CRD") == 0 ? cells_first : channels_first);
    const expr depth = size_between(g, &x->shape, 1, 4);
    return reshape_value(op, x, &(struct shape){4, {dims[0], depth, height, width}});
}

static struct value *lower_expand(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct shape target = shape_from_list(op, op_indices(op, 1));
    const struct shape shape = broadcast_shapes(op, &x->shape, &target);
    const struct nest map = map_begin(op, &shape);
    /* Nothing is loaded at this position, but asking for it checks that the target fits. */
    broadcast_position(op, &target, &shape, map.at);
    return nest_store(g, &map, broadcast_load(op, x, &shape, map.at));
}

static struct value *lower_tile(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct shape shape = shape_from_list(op, op_indices(op, 1));
    if (shape.rank != x->shape.rank)
        op_refuse(op, "there are %d repeats, but the rank is %d", shape.rank, x->shape.rank);
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = expr_mul(g, shape.dims[d], x->shape.dims[d]);
    const struct nest map = map_begin(op, &shape);
    struct position source = {0};
    for (int d = 0; d < shape.rank; d++)
        source.at[d] = shape.dims[d] == x->shape.dims[d]
                           ? map.at[d]
                           : expr_floor_mod(g, map.at[d], x->shape.dims[d]);
    return nest_store(g, &map, expr_load(g, x, source.at));
}

const struct op_row reshape_ops[] = {
    {"DepthToSpace", 1, 1, 1, ANY_TYPE, lower_depth_to_space, 0},
    {"Expand", 8, 2, 2, ANY_TYPE, lower_expand, 0},
    {"Flatten", 1, 1, 1, ANY_TYPE, lower_flatten, 0},
    {"Identity", 1, 1, 1, ANY_DATUM, lower_identity, 0},
    {"Reshape", 5, 2, 2, ANY_TYPE, lower_reshape, 0},
    {"SpaceToDepth", 1, 1, 1, ANY_TYPE, lower_space_to_depth, 0},
    {"Squeeze", 1, 1, 1, ANY_TYPE, lower_squeeze, 0},
    {"Squeeze", 13, 1, 2, ANY_TYPE, lower_squeeze, 0},
    {"Tile", 6, 2, 2, ANY_TYPE, lower_tile, 0},
    {"Transpose", 1, 1, 1, ANY_TYPE, lower_transpose, 0},
    {"Unsqueeze", 1, 1, 1, ANY_TYPE, lower_unsqueeze, 0},
    {"Unsqueeze", 13, 2, 2, ANY_TYPE, lower_unsqueeze, 0},
    {0},
};
