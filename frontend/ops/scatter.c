/* Operators that store at positions given by another tensor. Of several updates to one element,
 * the last wins. */
#include "frontend/ops/common/pieces.h"

typedef struct value *(*scatterer)(struct op *op, struct value *x, struct value *updates,
                                   enum expr_op combine);

static struct value *scatter_elements(struct op *op, struct value *x, struct value *updates,
                                      enum expr_op combine)
{
    struct graph *g = op->g;
    struct value *indices = op_input_of(op, 1, SIGNED);
    const int axis = attr_axis(op, 0, x->shape.rank);
    require_element_indices(op, axis);
    op_input_shaped(op, 2, ANY_TYPE, &indices->shape);
    const struct nest scatter = nest_along(g, NODE_SCATTER, &indices->shape, axis);
    struct nest target = scatter;
    target.at[axis] = op_data_index(op, expr_load(g, indices, scatter.at), x->shape.dims[axis],
                                    shape_size(g, &indices->shape));
    return node_scatter(g, scatter.node, x, target.at, expr_load(g, updates, scatter.at), combine,
                        NULL);
}

static struct value *scatter_slices(struct op *op, struct value *x, struct value *updates,
                                    enum expr_op combine)
{
    struct graph *g = op->g;
    struct value *indices = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 1, 1, MAX_RANK);
    const int listed = indices->shape.rank - 1;
    const int64_t addressed = x->shape.rank - (updates->shape.rank - listed);
    if (addressed < 0 || addressed > x->shape.rank)
        op_refuse(op, "the rank of the updates does not fit those of the data and the indices");
    op_require_equal(op, indices->shape.dims[listed], expr_index(g, addressed),
                     "the last dimension of the indices and the axes that the updates lack");
    const struct shape slice = shape_between(&x->shape, (int)addressed, x->shape.rank);
    struct shape shape = shape_between(&indices->shape, 0, listed);
    const expr uses = shape_size(g, &shape);
    shape_extend(op, &shape, &slice);
    op_input_shaped(op, 2, ANY_TYPE, &shape);

    const struct nest update = nest_across(g, NODE_SCATTER, &shape, axes_between(0, listed));
    struct position target = {0};
    for (int d = 0; d < slice.rank; d++)
        target.at[addressed + d] = update.at[listed + d];
    for (int d = 0; d < addressed; d++) {
        const expr index = load_along(g, indices, &update, listed, expr_index(g, d));
        target.at[d] = op_data_index(op, index, x->shape.dims[d], uses);
    }
    return node_scatter(g, update.node, x, target.at, expr_load(g, updates, update.at), combine,
                        NULL);
}

/* The old element counts as one of those that are averaged. Integers round down. */
static struct value *scatter_mean(struct op *op, scatterer scatter, struct value *x,
                                  struct value *updates)
{
    struct graph *g = op->g;
    const bool is_float = dtype_is_float(x->type);
    const enum dtype whole = x->type == TYPE_U64 ? TYPE_U64 : TYPE_I64;
    const enum dtype wide = is_float ? dtype_for_arithmetic(x->type) : whole;
    struct value *start = convert_value(op, x, wide);
    struct value *sums = scatter(op, start, convert_value(op, updates, wide), OP_ADD);
    const expr one = expr_number(g, TYPE_I32, 1);
    start = filled_with(op, &x->shape, one);
    struct value *counts = scatter(op, start, filled_with(op, &updates->shape, one), OP_ADD);
    const struct nest map = map_begin(op, &x->shape);
    const expr count = expr_cast(g, wide, expr_load(g, counts, map.at));
    const expr mean =
        expr_binary(g, is_float ? OP_DIV : OP_FLOOR_DIV, expr_load(g, sums, map.at), count);
    return nest_store_as(g, &map, x->type, mean);
}

enum {
    ELEMENTS,
    SLICES
};

static struct value *lower_scatter(struct graph *g, struct op *op)
{
    static const enum expr_op combines[] = {COMBINE_REPLACE, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    (void)g;
    const scatterer scatter = op->variant == ELEMENTS ? scatter_elements : scatter_slices;
    /* ONNX has max and min from opset 18, but PyTorch writes them from 16. */
    const int choice =
        op->opset < 16 ? 0 : attr_choice(op, "reduction", "none|add|mul|max|min|mean");
    struct value *x = op_input_of(op, 0, choice > 0 ? NUMBERS : ANY_TYPE);
    struct value *updates = op_input_alike(op, 2);
    return choice < COUNT_OF(combines) ? scatter(op, x, updates, combines[choice])
                                       : scatter_mean(op, scatter, x, updates);
}

static struct value *lower_tensor_scatter(struct graph *g, struct op *op)
{
    struct value *cache = op_input(op, 0);
    struct value *update = op_input_alike(op, 1);
    const int axis = attr_axis(op, -2, cache->shape.rank);
    const bool is_circular = attr_choice(op, "mode", "linear|circular") == 1;
    if (axis == 0)
        op_refuse(op, "the axis may not be that of the batch");
    op_expect_rank(op, 1, cache->shape.rank, cache->shape.rank);
    const expr room = cache->shape.dims[axis];
    struct shape shape = cache->shape;
    shape.dims[axis] = update->shape.dims[axis];
    op_input_shaped(op, 1, ANY_TYPE, &shape);
    op_require(op, expr_less_equal(g, shape.dims[axis], room),
               "the update is longer than the cache");
    const struct nest scatter = nest_begin(op, NODE_SCATTER, &shape);
    struct nest target = scatter;
    if (op_has_input(op, 2)) {
        struct value *starts = op_input_shaped(op, 2, SIGNED, &(struct shape){1, {shape.dims[0]}});
        const expr start = load_place(g, starts, scatter.at);
        const expr first = is_circular ? expr_floor_mod(g, start, room) : start;
        const expr place = expr_add(g, first, scatter.at[axis]);
        const char *overflow = "the update does not fit in the cache at its write index";
        target.at[axis] = is_circular ? expr_floor_mod(g, place, room)
                                      : expr_checked(g, place, room, op_add_fault(op, overflow));
    }
    return node_scatter(g, scatter.node, cache, target.at, expr_load(g, update, scatter.at),
                        COMBINE_REPLACE, NULL);
}

/* The smallest shape that pools to `pooled`. */
static struct shape unpooled_shape(struct op *op, const struct shape *pooled)
{
    const int spatial = pooled->rank - 2;
    struct shape shape = *pooled;
    attr_expect(op, "kernel_shape");
    for (int d = 0; d < spatial; d++) {
        const int64_t stride = attr_entry(op, "strides", spatial, d, 1);
        const int64_t pads = attr_entry(op, "pads", 2 * spatial, d, 0) +
                             attr_entry(op, "pads", 2 * spatial, spatial + d, 0);
        shape.dims[2 + d] =
            expr_offset(op->g, expr_scale(op->g, pooled->dims[2 + d], stride),
                        attr_entry(op, "kernel_shape", spatial, d, 1) - stride - pads);
    }
    op_check_shape(op, &shape);
    return shape;
}

/* The indices count through output_shape, as in PyTorch and ONNX Runtime. ONNX's reference counts
 * through the smallest shape and pads that, which does not undo a MaxPool. */
static struct value *lower_max_unpool(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 3, MAX_RANK);
    struct value *indices = op_input_shaped(op, 1, SIGNED, &x->shape);
    const struct shape unpooled = unpooled_shape(op, &x->shape);
    const struct shape shape =
        op_has_input(op, 2) ? shape_from_list(op, op_indices(op, 2)) : unpooled;
    if (shape.rank != unpooled.rank)
        op_refuse(op, "output_shape must have %d elements", unpooled.rank);
    const expr size = shape_size(g, &shape);
    op_require(op, expr_or(g, at_least(g, size, 1), equals(g, shape_size(g, &x->shape), 0)),
               "the pads leave no result");
    struct value *base = zeros_of(op, x->type, &shape);
    const struct nest from = nest_across(g, NODE_SCATTER, &x->shape, axes_between(0, shape.rank));
    const int fault = op_add_fault(op, "an index is outside the unpooled shape");
    const expr offset = expr_checked(g, load_place(g, indices, from.at), size, fault);
    const struct position to = shape_unflatten(g, &shape, offset);
    return node_scatter(g, from.node, base, to.at, expr_load(g, x, from.at), COMBINE_REPLACE, NULL);
}

const struct op_row scatter_ops[] = {
    {"MaxUnpool", 9, 2, 3, FLOATS, lower_max_unpool, 0},
    {"Scatter", 9, 3, 3, ANY_TYPE, lower_scatter, ELEMENTS},
    {"ScatterElements", 11, 3, 3, ANY_TYPE, lower_scatter, ELEMENTS},
    {"ScatterND", 11, 3, 3, ANY_TYPE, lower_scatter, SLICES},
    {"TensorScatter", 24, 2, 3, ANY_TYPE, lower_tensor_scatter, 0},
    {0},
};
