/* Pooling over regions of interest, each of which is cut into a fixed grid of bins. */
#include "frontend/sampling.h"

#include <math.h>

enum {
    Y,
    X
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
    const struct value *x = op_input(op, 0);
    const struct value *regions = op_input_alike(op, 1);
    op_expect_rank(op, 0, 4, 4);
    op_expect_rank(op, 1, 2, 2);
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

static struct value *lower_roi_align(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct shape shape = read_regions(op, 4, attr_size(op, "output_height", 1, 1),
                                            attr_size(op, "output_width", 1, 1));
    struct value *images = op_input_shaped(op, 2, SIGNED, &(struct shape){1, {shape.dims[0]}});
    const int64_t ratio = attr_size(op, "sampling_ratio", 0, 0);
    if (ratio == 0)
        op_refuse(op, "attribute 'sampling_ratio' must be above 0");
    const enum expr_op fold = attr_choice(op, "mode", "avg|max") == 0 ? OP_ADD : OP_MAX;
    const struct nest nest = nest_begin(op, NODE_REDUCE, &shape);
    struct taps taps[2];
    for (int axis = Y; axis <= X; axis++) {
        const struct bins bins = align_bins(op, &shape, nest.at[0], axis);
        const enum dtype type = bins.size->type;
        const expr sample = expr_cast(g, type, node_add_inner(g, nest.node, expr_index(g, ratio)));
        const expr bin =
            expr_add(g, bins.start, expr_mul(g, expr_cast(g, type, nest.at[2 + axis]), bins.size));
        const expr within =
            divide(g, expr_mul(g, plus(g, sample, 0.5), bins.size), expr_index(g, ratio));
        taps[axis] = align_taps(g, expr_add(g, bin, within), x->shape.dims[2 + axis]);
    }
    const expr image = checked_image(op, expr_load(g, images, nest.at));
    expr y = node_accumulate(g, nest.node, fold, sample_taps(g, x, image, nest.at[1], taps, fold));
    if (fold == OP_ADD)
        y = divide(g, y, expr_index(g, ratio * ratio));
    return nest_store(g, &nest, expr_cast(g, x->type, y));
}

static const struct op_row rows[] = {
    {"RoiAlign", 10, 3, 3, FLOATS, lower_roi_align, 0},
};

const struct op_family roi_ops = {"", rows, COUNT_OF(rows)};
