/* Operators that sample an image along a field of coordinates. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/sampling.h"
#include "frontend/ops/common/window.h"

enum {
    /* Each tap of each dimension multiplies the size of the kernel's text. */
    MAX_SAMPLED_RANK = 3
};

enum interpolation {
    LINEAR,
    NEAREST,
    CUBIC
};

enum padding {
    ZEROS,
    BORDER,
    REFLECTION
};

struct sampler {
    enum interpolation interpolation;
    enum padding padding;
    bool align_corners; /* -1 and 1 are the centres of the outermost elements, not their edges */
};

static expr reflect(struct graph *g, const struct sampler *sampler, expr coordinate, expr size)
{
    const double margin = sampler->align_corners ? 0 : 0.5;
    const expr period = times(g, plus(g, size, 2 * margin - 1), 2);
    const expr phase = expr_binary(g, OP_REM, expr_unary(g, OP_ABS, plus(g, coordinate, margin)),
                                   expr_max(g, period, number_like(g, period, 1)));
    return plus(g, expr_min(g, phase, expr_sub(g, period, phase)), -margin);
}

/* The weight of an element at a distance of at most 2. For CUBIC it is Keys's, with a = -0.75. */
static expr tap_weight(struct graph *g, enum interpolation interpolation, expr d, bool is_outer)
{
    if (interpolation == NEAREST)
        return number_like(g, d, 1);
    if (interpolation == LINEAR)
        return expr_sub(g, number_like(g, d, 1), d);
    static const double coefficients[2][4] = {{1.25, -2.25, 0, 1}, {-0.75, 3.75, -6, 3}};
    expr weight = number_like(g, d, coefficients[is_outer][0]);
    for (int i = 1; i < 4; i++)
        weight = plus(g, expr_mul(g, weight, d), coefficients[is_outer][i]);
    return weight;
}

static struct taps grid_taps(struct graph *g, const struct sampler *sampler, expr unit, expr dim)
{
    static const int counts[] = {[LINEAR] = 2, [NEAREST] = 1, [CUBIC] = 4};
    const int count = counts[sampler->interpolation];
    const expr size = expr_cast(g, unit->type, dim);
    const expr coordinate = sampler->align_corners
                                ? expr_mul(g, times(g, plus(g, unit, 1), 0.5), plus(g, size, -1))
                                : times(g, plus(g, expr_mul(g, plus(g, unit, 1), size), -1), 0.5);
    const expr base = expr_unary(g, count == 1 ? OP_ROUND : OP_FLOOR, coordinate);
    const expr part = expr_sub(g, coordinate, base);
    struct taps taps = {0};
    for (int t = 0; t < count; t++) {
        const int step = t - (count - 1) / 2;
        const expr distance = expr_unary(g, OP_ABS, plus(g, part, -step));
        const expr place = plus(g, base, step);
        taps_add(g, &taps,
                 sampler->padding == REFLECTION ? reflect(g, sampler, place, size) : place, dim,
                 tap_weight(g, sampler->interpolation, distance, step < 0 || step > 1));
        if (sampler->padding != ZEROS)
            taps.present[t] = expr_bool(g, true);
    }
    return taps;
}

static struct value *lower_grid_sample(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 3, 2 + MAX_SAMPLED_RANK);
    struct value *grid = op_input_of(op, 1, FLOATS);
    const int rank = x->shape.rank - 2;
    op_expect_rank(op, 1, rank + 2, rank + 2);
    op_require_samples(op, x);
    op_require(op, equals(g, grid->shape.dims[rank + 1], rank),
               "each point of the grid must have %d coordinates", rank);
    const struct sampler sampler = {
        attr_choice(op, "mode",
                    op->opset < 20 ? "bilinear|nearest|bicubic" : "linear|nearest|cubic"),
        attr_choice(op, "padding_mode", "zeros|border|reflection"),
        attr_flag(op, "align_corners", false),
    };
    const expr batch =
        op_require_equal(op, x->shape.dims[0], grid->shape.dims[0], "the batch sizes");
    const struct shape points = shape_between(&grid->shape, 1, rank + 1);
    struct shape shape = {2, {batch, x->shape.dims[1]}};
    shape_extend(op, &shape, &points);
    const struct nest map = map_begin(op, &shape);
    struct position point = {{map.at[0]}};
    for (int d = 0; d < rank; d++)
        point.at[1 + d] = map.at[2 + d];
    struct taps taps[MAX_SAMPLED_RANK];
    for (int d = 0; d < rank; d++) {
        point.at[rank + 1] = expr_index(g, rank - 1 - d);
        const expr unit = load_wide(g, grid, point.at);
        taps[d] = grid_taps(g, &sampler, x->type == TYPE_F64 ? expr_cast(g, TYPE_F64, unit) : unit,
                            x->shape.dims[2 + d]);
    }
    const expr y = sample_taps(g, x, map.at[0], map.at[1], taps, OP_ADD);
    return nest_store_as(g, &map, x->type, y);
}

static struct value *lower_affine_grid(struct graph *g, struct op *op)
{
    const struct shape image = shape_from_list(op, op_indices(op, 1));
    const int rank = image.rank - 2;
    if (rank != 2 && rank != 3)
        op_refuse(op, "the size must have 4 or 5 entries");
    const struct shape matrices = {3,
                                   {image.dims[0], expr_index(g, rank), expr_index(g, rank + 1)}};
    struct value *theta = op_input_shaped(op, 0, FLOATS, &matrices);
    const bool align_corners = attr_flag(op, "align_corners", false);
    struct shape shape = shape_between(&image, 1, image.rank);
    shape.dims[0] = image.dims[0];
    shape_append(op, &shape, matrices.dims[1]);
    const struct nest map = map_begin(op, &shape);
    expr entry[] = {map.at[0], map.at[rank + 1], expr_index(g, rank)};
    expr y = load_wide(g, theta, entry);
    for (int d = 1; d <= rank; d++) {
        /* From the centre in half steps, so that the numerator is exact. */
        const expr last = expr_offset(g, shape.dims[d], -1);
        const expr span = align_corners ? expr_max(g, last, expr_index(g, 1)) : shape.dims[d];
        const expr offset = expr_sub(g, expr_scale(g, map.at[d], 2), align_corners ? span : last);
        entry[2] = expr_index(g, rank - d);
        const expr unit = divide(g, expr_cast(g, y->type, offset), span);
        y = expr_add(g, y, expr_mul(g, load_wide(g, theta, entry), unit));
    }
    return nest_store_as(g, &map, theta->type, y);
}

/* The samples under each tap of each window, as [batch, channel, tap, output...]. */
static struct value *sample_windows(struct op *op, const struct window *window,
                                    const struct shape *kernel)
{
    struct graph *g = op->g;
    struct value *x = op_input(op, 0);
    const unsigned type = 1U << x->type;
    const expr groups = expr_index(g, attr_size(op, "offset_group", 1, 1));
    const expr members = op_divide_exactly(op, x->shape.dims[1], groups, "the channels");
    const expr taps = shape_size(g, kernel);
    struct shape field = window_output_shape(window, x->shape.dims[0], expr_mul(g, groups, taps));
    struct value *mask = op_has_input(op, 4) ? op_input_shaped(op, 4, type, &field) : NULL;
    field.dims[1] = expr_scale(g, field.dims[1], window->rank);
    struct value *offsets = op_input_shaped(op, 2, type, &field);

    const struct shape shape =
        shape_spliced(op, &field, 1, 2, &(struct shape){2, {x->shape.dims[1], taps}});
    const struct nest map = map_begin(op, &shape);
    const expr *output = map.at + 3;
    const struct position tap = shape_unflatten(g, kernel, map.at[2]);
    const expr plane =
        expr_add(g, expr_mul(g, expr_floor_div(g, map.at[1], members), taps), map.at[2]);
    struct taps axes[MAX_SAMPLED_RANK];
    for (int d = 0; d < window->rank; d++) {
        const struct window_axis *axis = &window->axes[d];
        const expr channel = expr_offset(g, expr_scale(g, plane, window->rank), d);
        const expr shift = load_spatial(g, offsets, map.at[0], channel, output);
        const expr regular =
            expr_add(g, window_start(g, axis, output[d]), expr_scale(g, tap.at[d], axis->dilation));
        axes[d] =
            taps_linear(g, expr_add(g, expr_cast(g, shift->type, regular), shift), axis->input);
    }
    expr y = sample_taps(g, x, map.at[0], map.at[1], axes, OP_ADD);
    if (mask)
        y = expr_mul(g, y, load_spatial(g, mask, map.at[0], plane, output));
    return nest_store_as(g, &map, x->type, y);
}

/* A pointwise convolution whose channels are the samples. */
static struct value *lower_deform_conv(struct graph *g, struct op *op)
{
    const struct value *x = op_expect_rank(op, 0, 3, 2 + MAX_SAMPLED_RANK);
    struct value *w = op_input_alike(op, 1);
    op_require_samples(op, x);
    const struct window window = window_read(op, &x->shape, &w->shape);
    const struct shape kernel = shape_between(&w->shape, 2, w->shape.rank);
    const struct shape columns = window_output_shape(
        &window, x->shape.dims[0], expr_mul(g, x->shape.dims[1], shape_size(g, &kernel)));
    struct shape pointwise = {2, {w->shape.dims[0], size_between(g, &w->shape, 1, w->shape.rank)}};
    while (pointwise.rank < columns.rank)
        shape_append(op, &pointwise, expr_index(g, 1));
    struct delegation conv = {.name = "Conv"};
    conv.inputs[0] = reshape_value(op, sample_windows(op, &window, &kernel), &columns);
    conv.inputs[1] = reshape_value(op, w, &pointwise);
    conv.inputs[2] = op_optional_input(op, 3, ANY_TYPE);
    conv.settings[0] = (struct setting){
        .name = "group", .number = (double)attr_size(op, "group", 1, 1), .is_integer = true};
    return delegate(op, conv);
}

const struct op_row warp_ops[] = {
    {"AffineGrid", 20, 2, 2, FLOATS, lower_affine_grid, 0},
    {"DeformConv", 19, 3, 5, FLOATS, lower_deform_conv, 0},
    {"GridSample", 16, 2, 2, FLOATS, lower_grid_sample, 0},
    {0},
};
