/* Operators that store at positions given by another tensor. Of several updates to one element,
 * the last wins. */
#include "frontend/ops/common/selection.h"

#include "frontend/ops/common/guards.h"

static enum expr_op read_reduction(struct op *op)
{
    static const enum expr_op combines[] = {COMBINE_REPLACE, OP_ADD, OP_MUL, OP_MAX, OP_MIN};
    if (op->opset < 16)
        return COMBINE_REPLACE;
    /* ONNX has the last two from opset 18, but PyTorch writes them from 16. */
    const int choice = attr_choice(op, "reduction", "none|add|mul|max|min");
    if (choice > 0)
        op_input_of(op, 0, NUMBERS);
    return combines[choice];
}

static struct value *lower_scatter_elements(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    struct value *updates = op_input_alike(op, 2);
    const int axis = attr_axis(op, 0, x->shape.rank);
    require_element_indices(op, axis);
    op_input_shaped(op, 2, ANY_TYPE, &indices->shape);
    const struct nest scatter = nest_along(op, NODE_SCATTER, &indices->shape, axis);
    struct nest target = scatter;
    target.at[axis] = op_data_index(op, expr_load(g, indices, scatter.at), x->shape.dims[axis],
                                    shape_size(g, &indices->shape));
    return node_scatter(g, scatter.node, x, target.at, expr_load(g, updates, scatter.at),
                        read_reduction(op), NULL);
}

static struct value *lower_scatter_nd(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    struct value *updates = op_input_alike(op, 2);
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

    struct node *node = node_create(g, NODE_SCATTER);
    struct position update = {0};
    struct position target = {0};
    for (int d = 0; d < slice.rank; d++) {
        update.at[listed + d] = node_add_outer(g, node, slice.dims[d]);
        target.at[addressed + d] = update.at[listed + d];
    }
    for (int d = 0; d < listed; d++)
        update.at[d] = node_add_inner(g, node, shape.dims[d]);
    struct position entry = update;
    for (int d = 0; d < addressed; d++) {
        entry.at[listed] = expr_index(g, d);
        target.at[d] = op_data_index(op, expr_load(g, indices, entry.at), x->shape.dims[d], uses);
    }
    return node_scatter(g, node, x, target.at, expr_load(g, updates, update.at), read_reduction(op),
                        NULL);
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
        struct value *starts = op_input_of(op, 2, SIGNED);
        op_input_shaped(op, 2, ANY_TYPE, &(struct shape){1, {shape.dims[0]}});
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

/* The shape that the indices count through. A MaxPool's count through its input, which is what
 * output_shape restores. ONNX's reference and ONNX Runtime disagree about any others. */
static struct shape indexed_shape(struct op *op, const struct shape *unpooled,
                                  const struct shape *result)
{
    const struct value_list *from_pools = &op->lowering->pool_indices;
    for (int i = 0; i < from_pools->count; i++)
        if (from_pools->items[i] == op_input(op, 1))
            return *result;
    for (int d = 0; d < result->rank; d++)
        op_require(op, expr_less_equal(op->g, unpooled->dims[d], result->dims[d]),
                   "dimension %d of output_shape is too small", d);
    if (!shape_equal(unpooled, result))
        op_warn(op, "as in ONNX's reference, its indices count through the shape that the "
                    "attributes imply; ONNX Runtime counts through output_shape, and so does clonx "
                    "if they come straight from a MaxPool");
    return *unpooled;
}

static struct value *lower_max_unpool(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 0, 3, MAX_RANK);
    op_input_shaped(op, 1, ANY_TYPE, &x->shape);
    const struct shape unpooled = unpooled_shape(op, &x->shape);
    const struct shape shape =
        op_has_input(op, 2) ? shape_from_list(op, op_indices(op, 2)) : unpooled;
    if (shape.rank != unpooled.rank)
        op_refuse(op, "output_shape must have %d elements", unpooled.rank);
    const struct shape indexed = indexed_shape(op, &unpooled, &shape);
    const expr size = shape_size(g, &indexed);
    op_require(op, expr_or(g, at_least(g, size, 1), equals(g, shape_size(g, &x->shape), 0)),
               "the pads leave no result");
    struct value *base = zeros_of(op, x->type, &shape);
    struct node *node = node_create(g, NODE_SCATTER);
    struct position from = {0};
    for (int d = 0; d < shape.rank; d++)
        from.at[d] = node_add_inner(g, node, x->shape.dims[d]);
    const int fault = op_add_fault(op, "an index is outside the unpooled shape");
    const expr offset = expr_checked(g, load_place(g, indices, from.at), size, fault);
    const struct position to = shape_unflatten(g, &indexed, offset);
    return node_scatter(g, node, base, to.at, expr_load(g, x, from.at), COMBINE_REPLACE, NULL);
}

static const struct op_row rows[] = {
    {"MaxUnpool", 9, 2, 3, FLOATS, lower_max_unpool, 0},
    {"Scatter", 9, 3, 3, ANY_TYPE, lower_scatter_elements, 0},
    {"ScatterElements", 11, 3, 3, ANY_TYPE, lower_scatter_elements, 0},
    {"ScatterND", 11, 3, 3, ANY_TYPE, lower_scatter_nd, 0},
    {"TensorScatter", 24, 2, 3, ANY_TYPE, lower_tensor_scatter, 0},
};

const struct op_family scatter_ops = {"", rows, COUNT_OF(rows)};
