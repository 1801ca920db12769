/* Resize, one axis at a time.
 *
 * Coordinates are exact fractions of indices, which keeps the addresses simple. Only the choice of
 * a nearest element is made in floats, because PyTorch and ONNX Runtime make it so. */
#include "frontend/ops/common/pieces.h"

#include <float.h>
#include <math.h>

enum {
    /* The denominator of a float that is no simple fraction. */
    FINE_DENOMINATOR = 1 << 24,
    LARGEST_SIMPLE_DENOMINATOR = 4096,
    /* Of a scale that is known only at run time: a multiple of most simple denominators, and that
     * times a factor that makes it finer than a float. */
    COMMON_DENOMINATOR = 64 * 9 * 125 * 7,
    REFINEMENT = 64,
    LARGEST_FACTOR = 1 << 14
};

enum filter {
    FILTER_NEAREST,
    FILTER_LINEAR,
    FILTER_CUBIC
};

enum grid {
    GRID_HALF_PIXEL,
    GRID_HALF_PIXEL_SYMMETRIC,
    GRID_PYTORCH_HALF_PIXEL,
    GRID_ALIGN_CORNERS,
    GRID_ASYMMETRIC,
    GRID_TF_HALF_PIXEL,
    GRID_CROP
};

enum rounding {
    ROUND_HALF_DOWN,
    ROUND_HALF_UP,
    ROUND_DOWN,
    ROUND_UP,
    ROUND_BY_SCALE /* before opset 11: down when enlarging, up when shrinking */
};

struct fraction {
    expr above;
    expr below;
};

struct resize {
    enum filter filter;
    enum grid grid;
    enum rounding rounding;
    bool antialias;
    bool exclude_outside;
    float cubic_a;
    float extrapolation;
};

struct resized_axis {
    int axis;
    expr input;
    expr output;
    struct fraction scale;
    expr float_scale; /* as the model gives it; NULL if it gives sizes */
    expr is_copied;   /* whether each element stays in its place, whatever the scale says */
    expr crop_start;  /* both over FINE_DENOMINATOR */
    expr crop_end;
};

static expr truncated_index(struct graph *g, expr x)
{
    return expr_cast(g, TYPE_INDEX, expr_cast(g, TYPE_I64, x));
}

static expr to_fine(struct op *op, expr x)
{
    struct graph *g = op->g;
    x = widen(g, x);
    op_require(op, expr_less(g, expr_unary(g, OP_ABS, x), number_like(g, x, LARGEST_FACTOR)),
               "scales and regions must be below %d", LARGEST_FACTOR);
    return truncated_index(g, expr_unary(g, OP_ROUND, times(g, x, FINE_DENOMINATOR)));
}

static expr nearest_multiple(struct graph *g, expr x, double denominator)
{
    return expr_unary(g, OP_ROUND, times(g, expr_cast(g, TYPE_F64, x), denominator));
}

static struct fraction unknown_scale_to_fraction(struct graph *g, expr scale)
{
    const int64_t below = (int64_t)COMMON_DENOMINATOR * REFINEMENT;
    const expr simple = nearest_multiple(g, scale, COMMON_DENOMINATOR);
    const expr rounded = divide(g, simple, number_like(g, simple, COMMON_DENOMINATOR));
    const expr above = expr_select(g, expr_equal(g, expr_cast(g, TYPE_F32, rounded), scale),
                                   times(g, simple, REFINEMENT), nearest_multiple(g, scale, below));
    const expr index = truncated_index(g, above);
    return (struct fraction){
        clamp(g, index, expr_index(g, 1), expr_index(g, below * LARGEST_FACTOR)),
        expr_index(g, below)};
}

/* The simplest fraction that rounds to the scale: 0.6 means 3/5. */
static struct fraction scale_to_fraction(struct op *op, expr scale)
{
    struct graph *g = op->g;
    const expr fine = to_fine(op, scale);
    op_require(op, at_least(g, fine, 1), "scales must be positive");
    if (!expr_is_const(scale))
        return unknown_scale_to_fraction(g, scale);
    for (int below = 1; below <= LARGEST_SIMPLE_DENOMINATOR; below++) {
        const double above = round(scale->constant.f * below);
        if ((float)(above / below) == (float)scale->constant.f)
            return (struct fraction){expr_index(g, (int64_t)above), expr_index(g, below)};
    }
    return (struct fraction){fine, expr_index(g, FINE_DENOMINATOR)};
}

static expr fraction_value(struct graph *g, enum dtype type, struct fraction x)
{
    return divide(g, expr_cast(g, type, x.above), x.below);
}

/* Whether a fraction is a constant that a float holds with bits to spare. */
static bool is_short_float(struct fraction x)
{
    if (!expr_is_const(x.above) || !expr_is_const(x.below) || x.below->constant.i < 1)
        return false;
    return x.above->constant.i * LARGEST_SIMPLE_DENOMINATOR % x.below->constant.i == 0;
}

static void apply_scale(struct op *op, struct resized_axis *axis, expr scale)
{
    struct graph *g = op->g;
    axis->float_scale = scale;
    axis->scale = scale_to_fraction(op, scale);
    const expr stretched = expr_mul(g, axis->input, axis->scale.above);
    /* The size is defined in floats, which differs unless the product is exact. */
    axis->output =
        is_short_float(axis->scale)
            ? expr_floor_div(g, stretched, axis->scale.below)
            : truncated_index(g, expr_mul(g, expr_cast(g, TYPE_F32, axis->input), scale));
}

/* Gives every axis the smallest or the largest of their scales. */
static void keep_aspect_ratio(struct graph *g, struct resized_axis *axes, int count, bool largest)
{
    struct fraction best = axes[0].scale;
    for (int i = 1; i < count; i++) {
        const struct fraction other = axes[i].scale;
        const expr excess =
            expr_sub(g, expr_mul(g, other.above, best.below), expr_mul(g, best.above, other.below));
        const expr better = at_least(g, expr_scale(g, excess, largest ? 1 : -1), 1);
        best.above = expr_select(g, better, other.above, best.above);
        best.below = expr_select(g, better, other.below, best.below);
    }
    for (int i = 0; i < count; i++) {
        const expr size =
            expr_mul(g, expr_cast(g, TYPE_F32, axes[i].input), fraction_value(g, TYPE_F32, best));
        axes[i].scale = best;
        axes[i].output = truncated_index(g, plus(g, size, 0.5));
    }
}

/* If no size changes, PyTorch and ONNX Runtime copy the input, though a scale such as 1.1 would
 * move its elements. With antialiasing they copy each axis whose size stays. */
static void find_copied_axes(struct graph *g, const struct resize *resize,
                             struct resized_axis *axes, int count, bool scales_are_free)
{
    expr all = expr_bool(g, true);
    for (int i = 0; i < count; i++) {
        const expr scale = axes[i].float_scale;
        const bool always_changes =
            scale && expr_is_const(scale) && (scale->constant.f < 1 || scale->constant.f >= 2);
        const bool may_stay = scales_are_free && resize->grid != GRID_CROP && !always_changes;
        axes[i].is_copied =
            may_stay ? expr_equal(g, axes[i].output, axes[i].input) : expr_bool(g, false);
        all = expr_and(g, all, axes[i].is_copied);
    }
    for (int i = 0; i < count; i++) {
        /* The other grids leave the elements in place at a scale of 1 anyway. */
        const expr is_unit = expr_equal(g, axes[i].scale.above, axes[i].scale.below);
        const expr stays = resize->antialias ? axes[i].is_copied : all;
        axes[i].is_copied = resize->grid == GRID_TF_HALF_PIXEL ? expr_or(g, stays, is_unit) : stays;
    }
}

/* Exporters pass an empty tensor for an input that they mean to omit. */
static bool is_given(struct op *op, int i)
{
    return op_has_input(op, i) && !expr_is(shape_size(op->g, &op_input(op, i)->shape), 0);
}

static struct expr_list read_scales(struct op *op)
{
    struct expr_list scales = {0};
    if (op->opset >= 9) {
        const int i = op->opset < 11 ? 1 : 2;
        return is_given(op, i) ? op_fetch(op, i, 1U << TYPE_F32) : scales;
    }
    const struct floats list = attr_floats(op, "scales");
    for (int i = 0; i < list.count; i++)
        list_push(op->g->arena, &scales, expr_number(op->g, TYPE_F32, list.items[i]));
    return scales;
}

static void read_targets(struct op *op, const struct resize *resize, struct resized_axis *axes,
                         int count)
{
    const struct expr_list scales = read_scales(op);
    const struct expr_list sizes = is_given(op, 3) ? op_indices(op, 3) : (struct expr_list){0};
    const int policy =
        attr_choice(op, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    if ((scales.count > 0) == (sizes.count > 0) || scales.count + sizes.count != count)
        op_refuse(op, "it needs either %d scales or %d sizes", count, count);
    for (int i = 0; i < scales.count; i++)
        apply_scale(op, &axes[i], scales.items[i]);
    for (int i = 0; i < sizes.count; i++) {
        axes[i].output = sizes.items[i];
        axes[i].scale = (struct fraction){sizes.items[i], axes[i].input};
    }
    if (sizes.count > 0 && policy != 0)
        keep_aspect_ratio(op->g, axes, count, policy == 2);
    find_copied_axes(op->g, resize, axes, count, scales.count > 0 || policy != 0);
}

static void read_crop(struct op *op, struct resized_axis *axes, int count)
{
    struct expr_list region = is_given(op, 1) ? op_fetch(op, 1, FLOATS) : (struct expr_list){0};
    for (int i = 0; !is_given(op, 1) && i < 2 * count; i++)
        list_push(op->g->arena, &region, expr_number(op->g, TYPE_F32, i >= count));
    if (region.count != 2 * count)
        op_refuse(op, "the region has %d entries, but needs %d", region.count, 2 * count);
    for (int i = 0; i < count; i++) {
        axes[i].crop_start = to_fine(op, region.items[i]);
        axes[i].crop_end = to_fine(op, region.items[count + i]);
    }
}

static struct fraction crop_coordinate(struct graph *g, const struct resized_axis *axis, expr x)
{
    /* x of `steps` along the region; a single output lies at its middle. */
    const expr single = equals(g, axis->output, 1);
    const expr steps = expr_select(g, single, expr_index(g, 2), expr_offset(g, axis->output, -1));
    const expr step = expr_select(g, single, expr_index(g, 1), x);
    const expr along = expr_add(g, expr_mul(g, axis->crop_start, steps),
                                expr_mul(g, step, expr_sub(g, axis->crop_end, axis->crop_start)));
    return (struct fraction){expr_mul(g, along, expr_offset(g, axis->input, -1)),
                             expr_scale(g, steps, FINE_DENOMINATOR)};
}

/* Where output element `x` lies in the input. */
static struct fraction source_coordinate(struct graph *g, enum grid grid,
                                         const struct resized_axis *axis, expr x)
{
    const expr p = axis->scale.above;
    const expr q = axis->scale.below;
    const expr last = expr_offset(g, axis->input, -1);
    const expr centre = expr_mul(g, expr_offset(g, expr_scale(g, x, 2), 1), q);
    const expr below = expr_scale(g, p, 2);
    switch (grid) {
    case GRID_HALF_PIXEL:
        return (struct fraction){expr_sub(g, centre, p), below};
    case GRID_HALF_PIXEL_SYMMETRIC: {
        const expr shift = expr_sub(g, expr_mul(g, last, p), expr_mul(g, axis->output, q));
        return (struct fraction){expr_add(g, centre, shift), below};
    }
    case GRID_PYTORCH_HALF_PIXEL:
        return (struct fraction){
            expr_select(g, equals(g, axis->output, 1), expr_index(g, 0), expr_sub(g, centre, p)),
            below};
    case GRID_ALIGN_CORNERS:
        /* ONNX divides by the size before it is rounded down; PyTorch and ONNX Runtime do not. */
        return (struct fraction){expr_mul(g, x, last),
                                 expr_max(g, expr_offset(g, axis->output, -1), expr_index(g, 1))};
    case GRID_ASYMMETRIC:
        return (struct fraction){expr_mul(g, x, q), p};
    case GRID_TF_HALF_PIXEL:
        return (struct fraction){centre, below};
    default:
        return crop_coordinate(g, axis, x);
    }
}

static expr round_coordinate(struct graph *g, enum rounding rounding, struct fraction scale,
                             struct fraction x)
{
    const expr down = expr_floor_div(g, x.above, x.below);
    const expr up = expr_ceil_div(g, x.above, x.below);
    const expr twice_above = expr_scale(g, x.above, 2);
    const expr twice_below = expr_scale(g, x.below, 2);
    switch (rounding) {
    case ROUND_HALF_DOWN:
        return expr_ceil_div(g, expr_sub(g, twice_above, x.below), twice_below);
    case ROUND_HALF_UP:
        return expr_floor_div(g, expr_add(g, twice_above, x.below), twice_below);
    case ROUND_DOWN:
        return down;
    case ROUND_UP:
        return up;
    default:
        return expr_select(g, expr_less(g, scale.above, scale.below), up, down);
    }
}

/* Where ONNX Runtime's float arithmetic puts output element `x`. */
static expr float_coordinate(struct graph *g, enum grid grid, const struct resized_axis *axis,
                             expr x)
{
    const expr scale =
        axis->float_scale ? axis->float_scale : fraction_value(g, TYPE_F32, axis->scale);
    const expr place = expr_cast(g, TYPE_F32, x);
    const expr centre = divide(g, grid == GRID_ASYMMETRIC ? place : plus(g, place, 0.5), scale);
    if (grid == GRID_ASYMMETRIC || grid == GRID_TF_HALF_PIXEL)
        return centre;
    if (grid == GRID_PYTORCH_HALF_PIXEL)
        return zero_unless(g, at_least(g, axis->output, 2), plus(g, centre, -0.5));
    if (grid == GRID_HALF_PIXEL)
        return plus(g, centre, -0.5);
    const expr input = expr_cast(g, TYPE_F32, axis->input);
    const expr covered = divide(g, expr_cast(g, TYPE_F32, axis->output), expr_mul(g, scale, input));
    const expr lost = expr_sub(g, number_like(g, covered, 1), covered);
    return expr_add(g, expr_mul(g, times(g, input, 0.5), lost), plus(g, centre, -0.5));
}

static expr round_float(struct graph *g, enum rounding rounding, struct fraction scale, expr x)
{
    /* What lies this near to the middle between two elements is a tie in ONNX Runtime. */
    const double tolerance = 1e-6;
    const expr down = expr_unary(g, OP_FLOOR, x);
    const expr past = expr_sub(g, x, down);
    expr goes_up = exceeds(g, past, 0);
    if (rounding == ROUND_HALF_DOWN || rounding == ROUND_HALF_UP)
        goes_up = at_least(g, past, rounding == ROUND_HALF_UP ? 0.5 - tolerance : 0.5 + tolerance);
    else if (rounding == ROUND_DOWN)
        goes_up = expr_bool(g, false);
    else if (rounding == ROUND_BY_SCALE)
        goes_up = expr_and(g, goes_up, expr_less(g, scale.above, scale.below));
    return expr_select(g, goes_up, plus(g, down, 1), down);
}

static expr filter_weight(struct graph *g, const struct resize *resize, expr offset)
{
    const expr t = expr_unary(g, OP_ABS, offset);
    const expr zero = number_like(g, t, 0);
    if (resize->filter == FILTER_LINEAR)
        return expr_max(g, expr_sub(g, number_like(g, t, 1), t), zero);
    const double a = resize->cubic_a;
    const expr near =
        plus(g, expr_mul(g, expr_mul(g, plus(g, times(g, t, a + 2), -a - 3), t), t), 1);
    const expr far =
        times(g, plus(g, expr_mul(g, plus(g, expr_mul(g, plus(g, t, -5), t), 8), t), -4), a);
    return expr_select(g, at_least(g, t, 2), zero, expr_select(g, at_least(g, t, 1), far, near));
}

/* One output element under construction. */
struct sample {
    const struct resize *resize;
    const struct resized_axis *axis;
    struct value *x;
    struct nest nest;
    struct fraction coordinate;
};

static expr load_clamped(struct graph *g, const struct sample *sample, expr index)
{
    index = clamp(g, index, expr_index(g, 0), expr_offset(g, sample->axis->input, -1));
    return load_along(g, sample->x, &sample->nest, sample->axis->axis, index);
}

/* The float quotient may fall just short of a whole coordinate, and so pick the element before. */
static expr load_nearest(struct graph *g, const struct sample *sample)
{
    const struct resize *resize = sample->resize;
    const struct resized_axis *axis = sample->axis;
    if (resize->grid == GRID_ALIGN_CORNERS || resize->grid == GRID_CROP ||
        is_short_float(axis->scale))
        return load_clamped(g, sample,
                            round_coordinate(g, resize->rounding, axis->scale, sample->coordinate));
    const expr x = sample->nest.at[axis->axis];
    const expr place =
        round_float(g, resize->rounding, axis->scale, float_coordinate(g, resize->grid, axis, x));
    return load_clamped(g, sample,
                        expr_select(g, axis->is_copied, x, nearest_index(g, place, axis->input)));
}

/* The elements and weights are ONNX Runtime's, so that an infinity spreads as it does there. */
static expr interpolate_linearly(struct graph *g, const struct sample *sample)
{
    const enum dtype type = dtype_for_arithmetic(sample->x->type);
    const struct fraction x = sample->coordinate;
    const expr first = expr_max(g, expr_floor_div(g, x.above, x.below), expr_index(g, 0));
    const expr second = expr_offset(g, first, 1);
    const struct fraction part = {expr_floor_mod(g, x.above, x.below), x.below};
    const expr past = zero_unless(g, at_least(g, x.above, 0), fraction_value(g, type, part));
    const expr weight =
        expr_select(g, expr_less(g, second, sample->axis->input), past, number_like(g, past, 0.5));
    const expr rest = expr_sub(g, number_like(g, weight, 1), weight);
    return expr_add(g, expr_mul(g, rest, widen(g, load_clamped(g, sample, first))),
                    expr_mul(g, weight, widen(g, load_clamped(g, sample, second))));
}

struct weighted {
    expr term;
    expr weight;
};

/* The element `tap` places after the one at or before the coordinate. */
static struct weighted weigh_tap(struct graph *g, const struct sample *sample, expr tap,
                                 struct fraction squeeze)
{
    const struct fraction x = sample->coordinate;
    const enum dtype type = dtype_for_arithmetic(sample->x->type);
    const expr index = expr_add(g, expr_floor_div(g, x.above, x.below), tap);
    const struct fraction past = {expr_floor_mod(g, x.above, x.below), x.below};
    expr offset = expr_sub(g, expr_cast(g, type, tap), fraction_value(g, type, past));
    offset = expr_mul(g, offset, fraction_value(g, type, squeeze));
    expr weight = filter_weight(g, sample->resize, offset);
    if (sample->resize->exclude_outside)
        weight = zero_unless(g, expr_within(g, index, sample->axis->input), weight);
    return (struct weighted){expr_mul(g, weight, widen(g, load_clamped(g, sample, index))), weight};
}

static expr interpolate_cubically(struct graph *g, const struct sample *sample)
{
    const struct fraction one = {expr_index(g, 1), expr_index(g, 1)};
    struct weighted sum = weigh_tap(g, sample, expr_index(g, -1), one);
    for (int tap = 0; tap <= 2; tap++) {
        const struct weighted next = weigh_tap(g, sample, expr_index(g, tap), one);
        sum.term = expr_add(g, sum.term, next.term);
        sum.weight = expr_add(g, sum.weight, next.weight);
    }
    return sample->resize->exclude_outside ? divide(g, sum.term, sum.weight) : sum.term;
}

/* When shrinking, the filter widens by the inverse of the scale. */
static expr interpolate_antialiased(struct graph *g, const struct sample *sample)
{
    const int reach = sample->resize->filter == FILTER_LINEAR ? 1 : 2;
    const struct fraction scale = sample->axis->scale;
    const struct fraction squeeze = {expr_min(g, scale.above, scale.below), scale.below};
    const expr radius = expr_ceil_div(g, expr_scale(g, squeeze.below, reach),
                                      expr_max(g, squeeze.above, expr_index(g, 1)));
    const expr step = node_add_inner(g, sample->nest.node, expr_scale(g, radius, 2));
    const struct weighted tap =
        weigh_tap(g, sample, expr_offset(g, expr_sub(g, step, radius), 1), squeeze);
    const expr total = nest_sum(g, &sample->nest, tap.term);
    return divide(g, total, nest_sum(g, &sample->nest, tap.weight));
}

static struct value *resize_axis(struct op *op, const struct resize *resize,
                                 const struct resized_axis *axis, struct value *x)
{
    struct graph *g = op->g;
    struct shape shape = x->shape;
    shape.dims[axis->axis] = axis->output;
    op_require(op, expr_or(g, at_least(g, axis->input, 1), equals(g, axis->output, 0)),
               "dimension %d is empty, so it cannot grow", axis->axis);
    struct sample sample = {.resize = resize, .axis = axis, .x = x};
    sample.nest = nest_begin(op, resize->antialias ? NODE_REDUCE : NODE_MAP, &shape);
    const expr place = sample.nest.at[axis->axis];
    const struct fraction source = source_coordinate(g, resize->grid, axis, place);
    sample.coordinate = (struct fraction){
        expr_select(g, axis->is_copied, expr_mul(g, place, source.below), source.above),
        source.below};
    if (resize->filter == FILTER_NEAREST)
        return nest_store(g, &sample.nest, load_nearest(g, &sample));
    if (resize->antialias)
        return nest_store_as(g, &sample.nest, x->type, interpolate_antialiased(g, &sample));
    if (resize->filter == FILTER_LINEAR)
        return nest_store_as(g, &sample.nest, x->type, interpolate_linearly(g, &sample));
    return nest_store_as(g, &sample.nest, x->type, interpolate_cubically(g, &sample));
}

static struct value *extrapolate(struct op *op, const struct resize *resize,
                                 const struct resized_axis *axes, int count, struct value *x)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &x->shape);
    expr inside = expr_bool(g, true);
    for (int i = 0; i < count; i++) {
        const struct fraction at = crop_coordinate(g, &axes[i], map.at[axes[i].axis]);
        const expr last = expr_mul(g, expr_offset(g, axes[i].input, -1), at.below);
        inside = expr_and(g, inside, expr_within(g, at.above, expr_offset(g, last, 1)));
    }
    const expr outside = expr_number(g, x->type, resize->extrapolation);
    return nest_store(g, &map, expr_select(g, inside, expr_load(g, x, map.at), outside));
}

static struct resize read_modes(struct op *op)
{
    struct resize resize = {.grid = GRID_ASYMMETRIC, .rounding = ROUND_BY_SCALE};
    resize.filter = attr_choice(op, "mode", "nearest|linear|cubic");
    if (op->opset < 11)
        return resize;
    resize.grid = attr_choice(op, "coordinate_transformation_mode",
                              "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                              "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize");
    resize.rounding =
        attr_choice(op, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil");
    resize.antialias = attr_flag(op, "antialias", false) && resize.filter != FILTER_NEAREST;
    resize.exclude_outside = attr_flag(op, "exclude_outside", false);
    resize.cubic_a = attr_float(op, "cubic_coeff_a", -0.75F);
    resize.extrapolation = attr_float(op, "extrapolation_value", 0);
    return resize;
}

static bool is_unchanged(const struct resize *resize, const struct resized_axis *axis)
{
    if (expr_is(axis->is_copied, 1))
        return true;
    return axis->scale.above == axis->scale.below && axis->output == axis->input &&
           (resize->grid != GRID_CROP ||
            (expr_is(axis->crop_start, 0) && expr_is(axis->crop_end, FINE_DENOMINATOR)));
}

/* ONNX leaves the rounding open. ONNX Runtime truncates a plain linear blend. */
static struct value *round_to_type(struct op *op, const struct resize *resize, struct value *x,
                                   enum dtype type)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &x->shape);
    const expr blend = expr_load(g, x, map.at);
    /* Weights that add up to just under 1 must not darken an even area. */
    const double lift = 1 + 4 * (x->type == TYPE_F32 ? FLT_EPSILON : DBL_EPSILON);
    const bool truncates = resize->filter == FILTER_LINEAR && !resize->antialias;
    const expr whole = truncates ? times(g, blend, lift) : expr_unary(g, OP_ROUND, blend);
    return nest_store_as(g, &map, type, whole);
}

static struct value *lower_resize(struct graph *g, struct op *op)
{
    const struct resize resize = read_modes(op);
    struct value *x = op_input_of(op, 0, resize.filter == FILTER_NEAREST ? ANY_TYPE : NUMBERS);
    const enum dtype type = x->type;
    const bool blends_integers = resize.filter != FILTER_NEAREST && !dtype_is_float(type);
    if (blends_integers)
        x = convert_value(op, x, dtype_bits(type) <= 16 ? TYPE_F32 : TYPE_F64);
    struct axes listed = op_axes(op, attr_ints(op, "axes"), x->shape.rank);
    if (listed.count == 0)
        listed = axes_between(0, x->shape.rank);
    struct resized_axis axes[MAX_RANK] = {0};
    for (int i = 0; i < listed.count; i++) {
        axes[i].axis = listed.items[i];
        axes[i].input = refresh(g, x->shape.dims[listed.items[i]]);
    }
    read_targets(op, &resize, axes, listed.count);
    if (resize.grid == GRID_CROP)
        read_crop(op, axes, listed.count);
    for (int i = 0; i < listed.count; i++)
        if (!is_unchanged(&resize, &axes[i]))
            x = resize_axis(op, &resize, &axes[i], x);
    if (resize.grid == GRID_CROP)
        x = extrapolate(op, &resize, axes, listed.count, x);
    return blends_integers ? round_to_type(op, &resize, x, type) : x;
}

const struct op_row resize_ops[] = {
    {"Resize", 10, 2, 2, ANY_TYPE, lower_resize, 0},
    {"Resize", 11, 1, 4, ANY_TYPE, lower_resize, 0},
    {"Upsample", 7, 1, 1, ANY_TYPE, lower_resize, 0},
    {"Upsample", 9, 2, 2, ANY_TYPE, lower_resize, 0},
    {0},
};
