#include "frontend/ops/common/window.h"

#define TOO_SMALL "dimension %d of the input is smaller than the window"

enum auto_pad {
    PAD_EXPLICIT,
    PAD_VALID,
    PAD_SAME_UPPER,
    PAD_SAME_LOWER
};

static expr read_kernel(struct op *op, const struct shape *weights, int rank, int d)
{
    const bool declared = attr_ints(op, "kernel_shape").count > 0;
    const expr kernel = expr_index(op->g, attr_entry(op, "kernel_shape", rank, d, 1));
    if (!weights && !declared)
        op_refuse(op, "attribute 'kernel_shape' is missing");
    if (!weights)
        return kernel;
    if (declared)
        return op_require_equal(op, kernel, weights->dims[2 + d], "kernel_shape and the weights");
    op_require(op, at_least(op->g, weights->dims[2 + d], 1), "the kernel is empty");
    return weights->dims[2 + d];
}

static struct window read_geometry(struct op *op, const struct shape *x,
                                   const struct shape *weights)
{
    op_expect_rank(op, 0, 3, MAX_RANK);
    if (weights && weights->rank != x->rank)
        op_refuse(op, "the weights have rank %d, but the input has rank %d", weights->rank,
                  x->rank);
    const int rank = x->rank - 2;
    struct window window = {.rank = rank};
    for (int d = 0; d < rank; d++) {
        struct window_axis *axis = &window.axes[d];
        axis->input = x->dims[2 + d];
        axis->kernel = read_kernel(op, weights, rank, d);
        axis->pad_begin = expr_index(op->g, attr_entry(op, "pads", 2 * rank, d, 0));
        axis->pad_end = expr_index(op->g, attr_entry(op, "pads", 2 * rank, rank + d, 0));
        axis->stride = attr_entry(op, "strides", rank, d, 1);
        axis->dilation = attr_entry(op, "dilations", rank, d, 1);
        if (axis->kernel->min > INT32_MAX / axis->dilation)
            op_refuse(op, "the window is too large");
    }
    return window;
}

static enum auto_pad read_auto_pad(struct op *op, const struct window *window)
{
    const enum auto_pad mode = attr_choice(op, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");
    for (int d = 0; mode != PAD_EXPLICIT && d < window->rank; d++)
        if (!expr_is(window->axes[d].pad_begin, 0) || !expr_is(window->axes[d].pad_end, 0))
            op_refuse(op, "attributes 'pads' and 'auto_pad' exclude each other");
    return mode;
}

/* From the first tap to the last. */
static expr span(struct graph *g, const struct window_axis *axis)
{
    return expr_offset(g, expr_scale(g, expr_offset(g, axis->kernel, -1), axis->dilation), 1);
}

/* The length that `count` windows cover together. */
static expr reach(struct graph *g, const struct window_axis *axis, expr count)
{
    return expr_add(g, expr_scale(g, expr_offset(g, count, -1), axis->stride), span(g, axis));
}

static void share_padding(struct graph *g, struct window_axis *axis, expr total, bool odd_at_end)
{
    total = expr_max(g, total, expr_index(g, 0));
    const expr half = expr_floor_div(g, total, expr_index(g, 2));
    axis->pad_begin = odd_at_end ? half : expr_sub(g, total, half);
    axis->pad_end = expr_sub(g, total, axis->pad_begin);
}

/* How far the window can move within the padded input; negative if it is larger than that. */
static expr find_slack(struct graph *g, const struct window_axis *axis)
{
    const expr pads = expr_add(g, axis->pad_begin, axis->pad_end);
    return expr_sub(g, expr_add(g, axis->input, pads), span(g, axis));
}

static expr count_windows(struct graph *g, const struct window_axis *axis, bool ceil_mode)
{
    const expr stride = expr_index(g, axis->stride);
    const expr input_end = expr_add(g, axis->input, axis->pad_begin);
    const expr slack = find_slack(g, axis);
    if (!ceil_mode)
        return expr_offset(g, expr_floor_div(g, slack, stride), 1);
    /* Rounding up never adds a window that starts past the input. */
    const expr last = expr_ceil_div(g, slack, stride);
    const expr starts_inside =
        expr_or(g, expr_less_equal(g, expr_add(g, stride, axis->pad_end), span(g, axis)),
                expr_less(g, expr_mul(g, last, stride), input_end));
    return expr_select(g, starts_inside, expr_offset(g, last, 1), last);
}

/* ONNX Runtime rounds the slack towards zero. So a pool whose window overhangs by less than a
 * stride has one output, and one that overhangs by less than two has none. */
static expr count_pools(struct op *op, const struct window_axis *axis, int d, bool ceil_mode)
{
    struct graph *g = op->g;
    op_require(op, at_least(g, axis->input, 1), "dimension %d of the input is empty", d);
    const expr slack = refresh(g, find_slack(g, axis));
    op_require(op, at_least(g, slack, (double)(1 - 2 * axis->stride)), TOO_SMALL, d);
    const expr count = count_windows(g, axis, ceil_mode);
    if (ceil_mode || axis->stride == 1 ||
        op_assume(op, at_least(g, slack, 0), "its window may be larger than the input"))
        return count;
    const expr has_first = at_least(g, slack, (double)(1 - axis->stride));
    return expr_max(g, count, expr_select(g, has_first, expr_index(g, 1), expr_index(g, 0)));
}

struct window window_read(struct op *op, const struct shape *x, const struct shape *weights)
{
    struct graph *g = op->g;
    const bool ceil_mode = !weights && attr_flag(op, "ceil_mode", false);
    struct window window = read_geometry(op, x, weights);
    const enum auto_pad mode = read_auto_pad(op, &window);
    for (int d = 0; d < window.rank; d++) {
        struct window_axis *axis = &window.axes[d];
        if (mode >= PAD_SAME_UPPER) {
            axis->output = expr_ceil_div(g, axis->input, expr_index(g, axis->stride));
            share_padding(g, axis, expr_sub(g, reach(g, axis, axis->output), axis->input),
                          mode == PAD_SAME_UPPER);
        } else if (!weights) {
            axis->output = count_pools(op, axis, 2 + d, ceil_mode);
        } else {
            axis->output = count_windows(g, axis, false);
            op_require(op, at_least(g, axis->output, 1), TOO_SMALL, 2 + d);
        }
    }
    return window;
}

struct window window_read_transposed(struct op *op, const struct shape *x,
                                     const struct shape *weights)
{
    struct graph *g = op->g;
    struct window window = read_geometry(op, x, weights);
    const enum auto_pad mode = read_auto_pad(op, &window);
    window.is_transposed = true;
    const int given = attr_ints(op, "output_shape").count;
    /* Some exporters list the batch and the channels too. */
    const int skipped = given == x->rank ? 2 : 0;
    for (int d = 0; d < window.rank; d++) {
        struct window_axis *axis = &window.axes[d];
        const expr full = expr_offset(g, reach(g, axis, axis->input),
                                      attr_entry(op, "output_padding", window.rank, d, 0));
        if (given > 0)
            axis->output = expr_index(
                g, attr_entry(op, "output_shape", skipped + window.rank, skipped + d, 0));
        else if (mode >= PAD_SAME_UPPER)
            axis->output = expr_min(g, expr_scale(g, axis->input, axis->stride), full);
        else
            axis->output = expr_sub(g, full, expr_add(g, axis->pad_begin, axis->pad_end));
        if (given > 0 || mode >= PAD_SAME_UPPER)
            share_padding(g, axis, expr_sub(g, full, axis->output), mode == PAD_SAME_UPPER);
    }
    return window;
}

struct groups window_groups(struct op *op, const struct window *window, const struct shape *x,
                            const struct shape *weights)
{
    static const char what[] = "the input's channels and those that the weights take";
    const expr count = expr_index(op->g, attr_size(op, "group", 1, 1));
    if (window->is_transposed) {
        const expr channels = op_require_equal(op, x->dims[1], weights->dims[0], what);
        const expr inputs = op_divide_exactly(op, channels, count, "the input channels");
        return (struct groups){count, inputs, weights->dims[1]};
    }
    const expr outputs = op_divide_exactly(op, weights->dims[0], count, "the output channels");
    op_require_equal(op, x->dims[1], expr_mul(op->g, count, weights->dims[1]), what);
    return (struct groups){count, weights->dims[1], outputs};
}

struct shape window_output_shape(const struct window *window, expr batch, expr channels)
{
    struct shape shape = {.rank = 2 + window->rank, .dims = {batch, channels}};
    for (int d = 0; d < window->rank; d++)
        shape.dims[2 + d] = window->axes[d].output;
    return shape;
}

expr window_start(struct graph *g, const struct window_axis *axis, expr output)
{
    return expr_sub(g, expr_scale(g, output, axis->stride), axis->pad_begin);
}

struct tap window_slide(struct graph *g, const struct nest *nest, const struct window *window)
{
    struct tap tap = {.inside = expr_bool(g, true)};
    for (int d = 0; d < window->rank; d++) {
        const struct window_axis *axis = &window->axes[d];
        const expr output = nest->at[2 + d];
        tap.kernel[d] = node_add_inner(g, nest->node, axis->kernel);
        const expr offset = expr_scale(g, tap.kernel[d], axis->dilation);
        if (window->is_transposed) {
            const expr stride = expr_index(g, axis->stride);
            const expr start = expr_sub(g, expr_add(g, output, axis->pad_begin), offset);
            tap.input[d] = expr_floor_div(g, start, stride);
            tap.inside = expr_and(g, tap.inside, equals(g, expr_floor_mod(g, start, stride), 0));
        } else {
            tap.input[d] = expr_add(g, window_start(g, axis, output), offset);
        }
        tap.inside = expr_and(g, tap.inside, expr_within(g, tap.input[d], axis->input));
    }
    return tap;
}

expr load_spatial(struct graph *g, struct value *x, expr first, expr second, const expr *spatial)
{
    struct position source = {{first, second}};
    for (int d = 2; d < x->shape.rank; d++)
        source.at[d] = spatial[d - 2];
    return load_wide(g, x, source.at);
}
