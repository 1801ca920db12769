/* Convolutions, each as one contraction. */
#include "frontend/ops/common/window.h"

/* The row's variant says whether it is transposed. */
static struct value *lower_conv(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    struct value *w = op_input_alike(op, 1);
    const struct window window = op->variant ? window_read_transposed(op, &x->shape, &w->shape)
                                             : window_read(op, &x->shape, &w->shape);
    const struct groups groups = window_groups(op, &window, &x->shape, &w->shape);
    const struct shape shape =
        window_output_shape(&window, x->shape.dims[0], expr_mul(g, groups.count, groups.outputs));
    const struct grouped_nest y = grouped_begin(op, &shape, groups.count, groups.outputs);
    const expr input = node_add_inner(g, y.nest.node, groups.inputs);
    const expr channel = expr_add(g, expr_mul(g, y.group, groups.inputs), input);
    const struct tap tap = window_slide(g, &y.nest, &window);
    const expr weight = window.is_transposed ? load_spatial(g, w, channel, y.member, tap.kernel)
                                             : load_spatial(g, w, y.nest.at[1], input, tap.kernel);
    const expr element = load_spatial(g, x, y.nest.at[0], channel, tap.input);
    expr sum = node_contract(g, y.nest.node, zero_unless(g, tap.inside, element), weight);
    if (op_has_input(op, 2)) {
        struct value *bias = op_input_ranked(op, 2, 1);
        op_require_equal(op, bias->shape.dims[0], shape.dims[1],
                         "the numbers of biases and output channels");
        sum = expr_add(g, sum, load_wide(g, bias, &y.nest.at[1]));
    }
    return nest_store_as(g, &y.nest, x->type, sum);
}

const struct op_row convolution_ops[] = {
    {"Conv", 1, 2, 3, FLOATS, lower_conv, false},
    {"ConvTranspose", 1, 2, 3, FLOATS, lower_conv, true},
    {0},
};
