/* Pooling over regions of interest, each of which is cut into a fixed grid of bins. */
#include "frontend/ops/common/sampling.h"

#include "ir/control.h"

#include <math.h>

enum {
    Y,
    X
};

enum {
    /* The steps along one side of a bin. */
    TYPICAL_STEPS = 3,
    MAX_STEPS = 1 << 16
};

/* The regions' bins along one dimension of the image. */
struct bins {
    expr start; /* of the first */
    expr size;
};

/* Coordinate `column` of a region, in the image's scale. */
static expr load_corner(struct op *op, expr region, int column)
{
    struct graph *g = op->g;
    const expr corner = load_wide(g, op_input(op, 1), (expr[]){region, expr_index(g, column)});
    return times(g, corner, attr_float(op, "spatial_scale", 1));
}

/* The result's shape. Each region has `columns` entries. */
static struct shape read_regions(struct op *op, int columns, int64_t height, int64_t width)
{
    struct graph *g = op->g;
    const struct value *x = op_expect_rank(op, 0, 4, 4);
    const struct value *regions = op_input_ranked(op, 1, 2);
    op_require_samples(op, x);
    op_require_equal(op, regions->shape.dims[1], expr_index(g, columns),
                     "the entries that a region has and needs");
    return (struct shape){
        4, {regions->shape.dims[0], x->shape.dims[1], expr_index(g, height), expr_index(g, width)}};
}

static expr checked_image(struct op *op, expr image)
{
    return op_checked_index(op, image, op_input(op, 0)->shape.dims[0],
                            "a region's batch index is out of range");
}

static struct bins align_bins(struct op *op, const struct shape *shape, expr region, int axis)
{
    struct graph *g = op->g;
    const char *name = "coordinate_transformation_mode";
    const bool centred =
        op->opset >= 16 && attr_choice(op, name, "half_pixel|output_half_pixel") == 0;
    const expr start = plus(g, load_corner(op, region, 1 - axis), centred ? -0.5 : 0);
    const expr end = plus(g, load_corner(op, region, 3 - axis), centred ? -0.5 : 0);
    expr length = expr_sub(g, end, start);
    if (!centred)
        length = expr_max(g, length, number_like(g, length, 1));
    return (struct bins){start, divide(g, length, shape->dims[2 + axis])};
}

/* Samples up to one element outside the image take the edge's value, and further ones are 0. */
static struct taps align_taps(struct graph *g, expr coordinate, expr dim)
{
    const expr limit = expr_cast(g, coordinate->type, dim);
    const expr near =
        expr_and(g, at_least(g, coordinate, -1), expr_less_equal(g, coordinate, limit));
    struct taps taps =
        taps_linear(g, clamp(g, coordinate, number_like(g, limit, 0), plus(g, limit, -1)), dim);
    taps.present[0] = near;
    taps.present[1] = near;
    return taps;
}

/* How many steps a region's bins need along one dimension, as a whole float. */
typedef expr (*step_counter)(struct op *op, const struct shape *shape, expr region, int axis);

/* The most steps that any region needs, which the host reads from the device. */
static void read_steps(struct op *op, const struct shape *shape, step_counter count, expr *steps)
{
    struct graph *g = op->g;
    const struct shape regions = shape_between(shape, 0, 1);
    const struct nest all = nest_along(g, NODE_REDUCE, &regions, 0);
    for (int axis = Y; axis <= X; axis++)
        steps[axis] = node_accumulate(g, all.node, OP_MAX,
                                      expr_cast(g, TYPE_I32, count(op, shape, all.at[0], axis)));
    for (int axis = Y; axis <= X; axis++) {
        const expr most = expr_max(g, steps[axis], number_like(g, steps[axis], 1));
        steps[axis] = load_place(g, reduction_store(g, &all, false, most), all.at);
    }
    graph_read(g, "the size of the largest region's bins", steps, 2,
               (struct size_range){1, TYPICAL_STEPS, MAX_STEPS});
}

/* As a comparison of indices, which lets a kernel's loop stop there. */
static expr is_among_first(struct graph *g, expr step, expr count)
{
    return expr_less(g, step, expr_cast(g, TYPE_INDEX, expr_cast(g, TYPE_I32, count)));
}

/* With no fixed ratio, samples are at most one element apart. */
static expr count_samples(struct op *op, const struct shape *shape, expr region, int axis)
{
    const int64_t ratio = attr_size(op, "sampling_ratio", 0, 0);
    const expr size = align_bins(op, shape, region, axis).size;
    return ratio ? number_like(op->g, size, (double)ratio) : expr_unary(op->g, OP_CEIL, size);
}

static struct value *lower_roi_align(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct shape shape = read_regions(op, 4, attr_size(op, "output_height", 1, 1),
                                            attr_size(op, "output_width", 1, 1));
    struct value *images = op_input_shaped(op, 2, SIGNED, &(struct shape){1, {shape.dims[0]}});
    const expr ratio = expr_index(g, attr_size(op, "sampling_ratio", 0, 0));
    expr steps[] = {ratio, ratio};
    if (expr_is(ratio, 0))
        read_steps(op, &shape, count_samples, steps);
    const enum expr_op fold = attr_choice(op, "mode", "avg|max") == 0 ? OP_ADD : OP_MAX;
    const enum dtype type = dtype_for_arithmetic(x->type);
    const struct nest nest = nest_begin(op, NODE_REDUCE, &shape);
    struct taps taps[2];
    expr taken = expr_bool(g, true);
    expr any = expr_bool(g, true);
    expr total = expr_number(g, type, 1);
    for (int axis = Y; axis <= X; axis++) {
        const struct bins bins = align_bins(op, &shape, nest.at[0], axis);
        const expr count = count_samples(op, &shape, nest.at[0], axis);
        const expr step = node_add_inner(g, nest.node, steps[axis]);
        const expr sample = expr_cast(g, type, step);
        const expr bin =
            expr_add(g, bins.start, expr_mul(g, expr_cast(g, type, nest.at[2 + axis]), bins.size));
        const expr within = divide(g, expr_mul(g, plus(g, sample, 0.5), bins.size), count);
        taps[axis] = align_taps(g, expr_add(g, bin, within), x->shape.dims[2 + axis]);
        if (expr_is(ratio, 0))
            taken = expr_and(g, taken, is_among_first(g, step, count));
        any = expr_and(g, any, at_least(g, count, 1));
        total = expr_mul(g, total, count);
    }
    const expr image = checked_image(op, expr_load(g, images, nest.at));
    const expr term = expr_select(g, taken, sample_taps(g, x, image, nest.at[1], taps, fold),
                                  expr_number(g, type, fold == OP_ADD ? 0 : -INFINITY));
    const expr y = node_accumulate(g, nest.node, fold, term);
    const expr result = zero_unless(g, any, fold == OP_ADD ? divide(g, y, total) : y);
    return nest_store_as(g, &nest, x->type, result);
}

/* Halves round away from zero. */
static expr round_corner(struct op *op, expr region, int column)
{
    struct graph *g = op->g;
    const expr corner = load_corner(op, region, column);
    const expr whole = expr_unary(g, OP_FLOOR, plus(g, expr_unary(g, OP_ABS, corner), 0.5));
    return expr_select(g, at_least(g, corner, 0), whole, expr_unary(g, OP_NEG, whole));
}

/* A region covers whole elements, its last corner included. */
static struct bins pool_bins(struct op *op, const struct shape *shape, expr region, int axis)
{
    struct graph *g = op->g;
    const expr start = round_corner(op, region, 2 - axis);
    const expr length = plus(g, expr_sub(g, round_corner(op, region, 4 - axis), start), 1);
    return (struct bins){
        start, divide(g, expr_max(g, length, number_like(g, length, 1)), shape->dims[2 + axis])};
}

/* A bin grows by up to an element at each end, and is cut to the image. */
static expr count_elements_in_bin(struct op *op, const struct shape *shape, expr region, int axis)
{
    struct graph *g = op->g;
    const expr size = expr_unary(g, OP_FLOOR, pool_bins(op, shape, region, axis).size);
    return expr_min(g, plus(g, size, 2),
                    expr_cast(g, size->type, op_input(op, 0)->shape.dims[2 + axis]));
}

static expr bin_edge(struct graph *g, struct bins bins, expr bin, enum expr_op rounding, expr dim)
{
    const expr offset = expr_mul(g, expr_cast(g, bins.size->type, bin), bins.size);
    const expr edge = expr_add(g, bins.start, expr_unary(g, rounding, offset));
    return clamp(g, edge, number_like(g, edge, 0), expr_cast(g, edge->type, dim));
}

static struct value *lower_max_roi_pool(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct ints grid = attr_ints(op, "pooled_shape");
    if (grid.count != 2 || grid.items[Y] < 1 || grid.items[X] < 1)
        op_refuse(op, "attribute 'pooled_shape' must have two entries above 0");
    const struct shape shape = read_regions(op, 5, grid.items[Y], grid.items[X]);
    expr steps[2];
    read_steps(op, &shape, count_elements_in_bin, steps);
    const struct nest nest = nest_begin(op, NODE_REDUCE, &shape);
    const expr image = expr_load(g, op_input(op, 1), (expr[]){nest.at[0], expr_index(g, 0)});
    struct position source = {{checked_image(op, expr_cast(g, TYPE_I32, image)), nest.at[1]}};
    expr any = expr_bool(g, true);
    expr taken = any;
    for (int axis = Y; axis <= X; axis++) {
        const expr dim = x->shape.dims[2 + axis];
        const struct bins bins = pool_bins(op, &shape, nest.at[0], axis);
        const expr first = bin_edge(g, bins, nest.at[2 + axis], OP_FLOOR, dim);
        const expr end = bin_edge(g, bins, expr_offset(g, nest.at[2 + axis], 1), OP_CEIL, dim);
        const expr step = node_add_inner(g, nest.node, steps[axis]);
        source.at[2 + axis] =
            nearest_index(g, expr_add(g, first, expr_cast(g, first->type, step)), dim);
        taken = expr_and(g, taken, is_among_first(g, step, expr_sub(g, end, first)));
        any = expr_and(g, any, expr_less(g, first, end));
    }
    const expr element = load_wide(g, x, source.at);
    const expr largest = node_accumulate(
        g, nest.node, OP_MAX, expr_select(g, taken, element, number_like(g, element, -INFINITY)));
    return nest_store_as(g, &nest, x->type, zero_unless(g, any, largest));
}

const struct op_row roi_ops[] = {
    {"MaxRoiPool", 1, 2, 2, FLOATS, lower_max_roi_pool, 0},
    {"RoiAlign", 10, 3, 3, FLOATS, lower_roi_align, 0},
    {0},
};
