/* Operators of ai.onnx.ml that prepare numeric features. */
#include "frontend/ops/common/guards.h"

static struct value *lower_array_feature_extractor(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *indices = op_input_of(op, 1, SIGNED);
    op_expect_rank(op, 0, 1, MAX_RANK);
    /* A vector is taken as one row. */
    if (x->shape.rank == 1)
        x = reshape_value(op, x, &(struct shape){2, {expr_index(g, 1), x->shape.dims[0]}});
    const int last = x->shape.rank - 1;
    struct shape shape = x->shape;
    shape.dims[last] = shape_size(g, &indices->shape);
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    const struct position entry = shape_unflatten(g, &indices->shape, map.at[last]);
    struct nest source = map;
    source.at[last] = op_checked_index(op, expr_load(g, indices, entry.at), x->shape.dims[last],
                                       "an index is out of range");
    return nest_store(g, &map, expr_load(g, x, source.at));
}

static struct value *lower_binarizer(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = nest_begin(op, NODE_MAP, &x->shape);
    const expr real =
        expr_cast(g, x->type == TYPE_F32 ? TYPE_F32 : TYPE_F64, expr_load(g, x, map.at));
    const expr above = expr_less(g, number_like(g, real, attr_float(op, "threshold", 0)), real);
    return nest_store(g, &map, expr_cast(g, x->type, above));
}

static const struct op_row rows[] = {
    {"ArrayFeatureExtractor", 1, 2, 2, NUMBERS, lower_array_feature_extractor, 0},
    {"Binarizer", 1, 1, 1, NUMBERS, lower_binarizer, 0},
};

const struct op_family machine_learning_ops = {"ai.onnx.ml", rows, COUNT_OF(rows)};
