/* Operators that load at positions given by another tensor. */
#include "frontend/ops/common/pieces.h"

static struct value *lower_gather(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    const int axis = attr_axis(op, 0, x->shape.rank);
    const struct shape shape = shape_spliced(op, &x->shape, axis, axis + 1, &indices->shape);
    const struct nest map = map_begin(op, &shape);
    const expr uses = shape_size(g, &indices->shape);
    /* A single known index is checked before the run instead of during it. */
    const expr known = expr_is(uses, 1) ? value_element(g, indices, 0) : NULL;
    const expr index = known ? known : expr_load(g, indices, map.at + axis);
    struct nest source = map;
    source.at[axis] = op_data_index(op, index, x->shape.dims[axis], uses);
    for (int d = axis + 1; d < x->shape.rank; d++)
        source.at[d] = map.at[d + indices->shape.rank - 1];
    return nest_store(g, &map, expr_load(g, x, source.at));
}

static struct value *lower_gather_elements(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    const int axis = attr_axis(op, 0, x->shape.rank);
    require_element_indices(op, axis);
    const struct nest map = map_begin(op, &indices->shape);
    const expr index = op_data_index(op, expr_load(g, indices, map.at), x->shape.dims[axis],
                                     shape_size(g, &map.shape));
    return nest_store(g, &map, load_along(g, x, &map, axis, index));
}

static struct value *lower_gather_nd(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 1, 1, MAX_RANK);
    const int outer = indices->shape.rank - 1;
    const int64_t batch = attr_size(op, "batch_dims", 0, 0);
    const expr tuple = refresh(g, indices->shape.dims[outer]);
    if (!expr_is_const(tuple))
        op_refuse(op, "the last dimension of the indices must be fixed; use `shape` or `dim`");
    if (batch > outer || batch + tuple->constant.i > x->shape.rank)
        op_refuse(op, "the indices and batch_dims address more dimensions than there are");
    const int addressed = (int)(batch + tuple->constant.i);
    const struct shape slice = shape_between(&x->shape, addressed, x->shape.rank);
    struct shape shape = shape_between(&indices->shape, 0, outer);
    for (int d = 0; d < batch; d++)
        shape.dims[d] = op_require_equal(op, shape.dims[d], x->shape.dims[d], "the batch sizes");
    const expr uses = shape_size(g, &shape);
    shape_extend(op, &shape, &slice);
    const struct nest map = map_begin(op, &shape);
    struct nest source = map;
    for (int d = (int)batch; d < addressed; d++) {
        const expr index = load_along(g, indices, &map, outer, expr_index(g, d - batch));
        source.at[d] = op_data_index(op, index, x->shape.dims[d], uses);
    }
    for (int d = 0; d < slice.rank; d++)
        source.at[addressed + d] = map.at[outer + d];
    return nest_store(g, &map, expr_load(g, x, source.at));
}

const struct op_row gather_ops[] = {
    {"Gather", 1, 2, 2, ANY_TYPE, lower_gather, 0},
    {"GatherElements", 11, 2, 2, ANY_TYPE, lower_gather_elements, 0},
    {"GatherND", 11, 2, 2, ANY_TYPE, lower_gather_nd, 0},
    {0},
};
