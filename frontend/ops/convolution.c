/* Convolutions, each as one contraction. */
#include "frontend/ops/common/window.h"

/* The outer axes are batch, group, output channel within the group, and the spatial ones. */
struct convolution {
    struct nest nest;
    expr group;
    expr output; /* the output channel within the group */
    expr input;  /* the input channel within the group */
    expr source; /* the input channel */
};

/* `inputs` and `outputs` count the channels of one group. */
static struct convolution convolution_begin(struct op *op, const struct window *window, expr groups,
                                            expr inputs, expr outputs)
{
    struct graph *g = op->g;
    const expr batch = op_input(op, 0)->shape.dims[0];
    struct node *node = node_create(g, NODE_CONTRACT);
    struct convolution conv = {.nest.node = node};
    conv.nest.shape = window_output_shape(window, batch, expr_mul(g, groups, outputs));
    op_check_shape(op, &conv.nest.shape);
    conv.nest.at[0] = node_add_outer(g, node, batch);
    conv.group = node_add_outer(g, node, groups);
    conv.output = node_add_outer(g, node, outputs);
    conv.nest.at[1] = expr_add(g, expr_mul(g, conv.group, outputs), conv.output);
    for (int d = 0; d < window->rank; d++)
        conv.nest.at[2 + d] = node_add_outer(g, node, window->axes[d].output);
    conv.input = node_add_inner(g, node, inputs);
    conv.source = expr_add(g, expr_mul(g, conv.group, inputs), conv.input);
    return conv;
}

static struct value *convolution_finish(struct op *op, const struct convolution *conv,
                                        const struct tap *tap, expr weight)
{
    struct graph *g = op->g;
    struct value *x = op_input(op, 0);
    const struct nest *nest = &conv->nest;
    const expr element = load_spatial(g, x, nest->at[0], conv->source, tap->input);
    const expr term = zero_unless(g, tap->inside, element);
    expr sum = node_contract(g, nest->node, term, weight);
    if (op_has_input(op, 2)) {
        struct value *bias = op_input_alike(op, 2);
        op_expect_rank(op, 2, 1, 1);
        op_require_equal(op, bias->shape.dims[0], nest->shape.dims[1],
                         "the numbers of biases and output channels");
        sum = expr_add(g, sum, load_wide(g, bias, &nest->at[1]));
    }
    return nest_store_as(g, nest, x->type, sum);
}

static struct value *lower_conv(struct graph *g, struct op *op)
{
    const struct value *x = op_input(op, 0);
    struct value *w = op_input_alike(op, 1);
    const struct window window = window_read(op, &x->shape, &w->shape, false);
    const expr groups = expr_index(g, attr_size(op, "group", 1, 1));
    const expr outputs = op_divide_exactly(op, w->shape.dims[0], groups, "the output channels");
    op_require_equal(op, x->shape.dims[1], expr_mul(g, groups, w->shape.dims[1]),
                     "the input's channels and those that the weights take");
    const struct convolution conv =
        convolution_begin(op, &window, groups, w->shape.dims[1], outputs);
    const struct tap tap = window_slide(g, conv.nest.node, &window, conv.nest.at + 2);
    return convolution_finish(op, &conv, &tap,
                              load_spatial(g, w, conv.nest.at[1], conv.input, tap.kernel));
}

static struct value *lower_conv_transpose(struct graph *g, struct op *op)
{
    const struct value *x = op_input(op, 0);
    struct value *w = op_input_alike(op, 1);
    const struct window window = window_read_transposed(op, &x->shape, &w->shape);
    const expr groups = expr_index(g, attr_size(op, "group", 1, 1));
    const expr channels = op_require_equal(op, x->shape.dims[1], w->shape.dims[0],
                                           "the input's channels and those that the weights take");
    const expr inputs = op_divide_exactly(op, channels, groups, "the input channels");
    const struct convolution conv =
        convolution_begin(op, &window, groups, inputs, w->shape.dims[1]);
    const struct tap tap = window_slide_transposed(g, conv.nest.node, &window, conv.nest.at + 2);
    return convolution_finish(op, &conv, &tap,
                              load_spatial(g, w, conv.source, conv.output, tap.kernel));
}

const struct op_row convolution_ops[] = {
    {"Conv", 1, 2, 3, FLOATS, lower_conv, 0},
    {"ConvTranspose", 1, 2, 3, FLOATS, lower_conv_transpose, 0},
    {0},
};
