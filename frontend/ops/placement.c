/* Operators that move elements to places given by their other inputs. */
#include "frontend/ops/common/window.h"

static struct value *lower_center_crop_pad(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct axes axes = attr_present(op, "axes")
                                 ? op_axes(op, attr_ints(op, "axes"), x->shape.rank)
                                 : axes_between(0, x->shape.rank);
    const struct expr_list sizes = op_indices(op, 1);
    if (sizes.count != axes.count)
        op_refuse(op, "the shape has %d entries, but needs %d", sizes.count, axes.count);
    struct shape shape = x->shape;
    for (int i = 0; i < axes.count; i++)
        shape.dims[axes.items[i]] = sizes.items[i];
    const struct nest map = map_begin(op, &shape);
    struct nest source = map;
    expr inside = expr_bool(g, true);
    for (int i = 0; i < axes.count; i++) {
        const int d = axes.items[i];
        /* The odd element is cropped or padded at the end, so the half rounds towards zero. */
        const expr excess = expr_sub(g, x->shape.dims[d], shape.dims[d]);
        const expr rounded =
            expr_select(g, at_least(g, excess, 0), excess, expr_offset(g, excess, 1));
        source.at[d] = expr_add(g, map.at[d], expr_floor_div(g, rounded, expr_index(g, 2)));
        inside = expr_and(g, inside, expr_within(g, source.at[d], x->shape.dims[d]));
    }
    return nest_store(g, &map, zero_unless(g, inside, expr_load(g, x, source.at)));
}

/* Each pixel gathers from the blocks that cover it, as in a transposed convolution. */
static struct value *lower_col2im(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 3, 3);
    const struct shape pixels = shape_from_list(op, op_indices(op, 1));
    const struct shape block = shape_from_list(op, op_indices(op, 2));
    if (block.rank != pixels.rank || block.rank == 0)
        op_refuse(op, "the shapes of the image and of a block must have one rank, above 0");
    const expr taps = shape_size(g, &block);
    op_require(op, at_least(g, taps, 1), "the block is empty");
    const expr channels = op_divide_exactly(op, x->shape.dims[1], taps, "the rows");
    struct shape image = {2, {x->shape.dims[0], channels}};
    struct shape kernel = image;
    shape_extend(op, &image, &pixels);
    shape_extend(op, &kernel, &block);
    struct window window = window_read(op, &image, &kernel);
    window.is_transposed = true;
    struct shape blocks = {0};
    for (int d = 0; d < window.rank; d++) {
        shape_append(op, &blocks, window.axes[d].output);
        window.axes[d].input = window.axes[d].output;
        window.axes[d].output = pixels.dims[d];
    }
    op_require_equal(op, x->shape.dims[2], shape_size(g, &blocks),
                     "the numbers of columns and of blocks in the image");
    const struct nest nest = nest_begin(op, NODE_REDUCE, &image);
    const struct tap tap = window_slide(g, &nest, &window);
    const expr row =
        expr_add(g, expr_mul(g, nest.at[1], taps), shape_flatten(g, &block, tap.kernel));
    const expr element =
        load_wide(g, x, (expr[]){nest.at[0], row, shape_flatten(g, &blocks, tap.input)});
    const expr sum = nest_sum(g, &nest, zero_unless(g, tap.inside, element));
    return nest_store_as(g, &nest, x->type, sum);
}

static struct value *lower_one_hot(struct graph *g, struct op *op)
{
    struct value *indices = op_input(op, 0);
    struct value *values = op_input_shaped(op, 2, ANY_TYPE, &(struct shape){1, {expr_index(g, 2)}});
    const struct expr_list given = op_fetch(op, 1, NUMBERS);
    if (given.count != 1)
        op_refuse(op, "the depth must have exactly one element");
    const expr depth = expr_cast(g, TYPE_I64, given.items[0]);
    const int axis = attr_axis(op, -1, indices->shape.rank + 1);
    const struct shape classes = {1, {expr_cast(g, TYPE_INDEX, depth)}};
    const struct shape shape = shape_spliced(op, &indices->shape, axis, axis, &classes);
    const struct nest map = map_begin(op, &shape);
    struct nest source = map;
    for (int d = axis; d < indices->shape.rank; d++)
        source.at[d] = map.at[d + 1];
    expr index = expr_cast(g, TYPE_I64, expr_load(g, indices, source.at));
    if (op->opset >= 11 && !dtype_is_unsigned(indices->type))
        index = expr_select(g, at_least(g, index, 0), index, expr_add(g, index, depth));
    const expr hot = expr_equal(g, index, expr_cast(g, TYPE_I64, map.at[axis]));
    return nest_store(g, &map,
                      expr_select(g, hot, expr_load(g, values, (expr[]){expr_index(g, 1)}),
                                  expr_load(g, values, (expr[]){expr_index(g, 0)})));
}

static struct value *lower_reverse_sequence(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    const int batch = attr_flag(op, "batch_axis", true);
    const int time = attr_flag(op, "time_axis", false);
    if (batch == time)
        op_refuse(op, "attributes 'batch_axis' and 'time_axis' must differ");
    struct value *lengths =
        op_input_shaped(op, 1, SIGNED, &(struct shape){1, {x->shape.dims[batch]}});
    const struct nest map = map_begin(op, &x->shape);
    const expr length =
        op_checked_index(op, expr_load(g, lengths, &map.at[batch]),
                         expr_offset(g, x->shape.dims[time], 1), "a length is out of range");
    const expr mirrored = expr_sub(g, expr_offset(g, length, -1), map.at[time]);
    const expr index = expr_select(g, at_least(g, mirrored, 0), mirrored, map.at[time]);
    return nest_store(g, &map, load_along(g, x, &map, time, index));
}

const struct op_row placement_ops[] = {
    {"CenterCropPad", 18, 2, 2, ANY_TYPE, lower_center_crop_pad, 0},
    {"Col2Im", 18, 3, 3, NUMBERS, lower_col2im, 0},
    {"OneHot", 9, 3, 3, NUMBERS, lower_one_hot, 0},
    {"ReverseSequence", 10, 2, 2, ANY_TYPE, lower_reverse_sequence, 0},
    {0},
};
