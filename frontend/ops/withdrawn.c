/* Experimental operators that left ONNX after opset 9. Converters from Core ML and Caffe wrote
 * them, and ONNX Runtime still runs them. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/pieces.h"

static struct value *lower_image_scaler(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 4, 4);
    attr_expect(op, "bias");
    const struct floats list = attr_floats(op, "bias");
    struct value *bias = make_vector(g, TYPE_F32, list.count, list.items, TYPE_F32);
    op_require_equal(op, x->shape.dims[1], bias->shape.dims[0],
                     "the numbers of channels and biases");
    const struct nest map = map_begin(op, &x->shape);
    const expr scaled = times(g, load_wide(g, x, map.at), attr_float(op, "scale", 1));
    const expr shift = expr_cast(g, scaled->type, expr_load(g, bias, map.at + 1));
    return nest_store_as(g, &map, x->type, expr_add(g, scaled, shift));
}

static expr size_entry(struct op *op, const char *name, int count, int i)
{
    const struct ints list = attr_ints(op, name);
    if (list.count != count || list.items[i] < 0 || list.items[i] > INT32_MAX)
        op_refuse(op, "attribute '%s' must hold %d sizes", name, count);
    return expr_index(op->g, list.items[i]);
}

/* The border lists left, top, right and bottom; a scale gives the result's height and width. */
static struct value *lower_crop(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 4, 4);
    for (int d = 0; d < 2; d++) {
        const expr before = size_entry(op, "border", 4, 1 - d);
        const expr rest = expr_sub(g, x->shape.dims[2 + d], before);
        const expr kept = attr_present(op, "scale")
                              ? size_entry(op, "scale", 2, d)
                              : expr_sub(g, rest, size_entry(op, "border", 4, 3 - d));
        op_require(op, expr_within(g, kept, expr_offset(g, rest, 1)),
                   "the crop must lie inside the image");
        x = take_range(op, x, 2 + d, before, kept);
    }
    return x;
}

static struct value *lower_dynamic_slice(struct graph *g, struct op *op)
{
    (void)g;
    return lower_as(op, "Slice", NEWEST_OPSET, op->inputs, op->input_count);
}

const struct op_row withdrawn_ops[] = {
    {"Crop", 1, 1, 1, ANY_TYPE, lower_crop, 0},
    {"DynamicSlice", 1, 3, 4, ANY_TYPE, lower_dynamic_slice, 0},
    {"ImageScaler", 1, 1, 1, FLOATS, lower_image_scaler, 0},
    {0},
};
