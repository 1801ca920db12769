/* Guards Winograd's accuracy. In a tile of 4x4 outputs, each output has the rounding error of
 * the tile's largest pixel, even if that lies outside its window. This finds the outputs whose
 * own windows are too small beside that pixel, so that they are computed directly. A 2x2 tile
 * mixes no such pixels in. */
#include "codegen/templates/winograd/winograd.h"

enum {
    SIDE = 4,
    OUTPUTS = SIDE * SIDE,
    /* How many times a window's peak the tile's may be. */
    BEARABLE_RATIO = 64,
    /* Beyond this the windows that hold the outlier are suspect too: its weight may be near 0. */
    OUTLIER_RATIO = 4096
};

static expr accumulate_peak(struct graph *g, struct node *node, expr term)
{
    return node_accumulate(g, node, OP_MAX, expr_unary(g, OP_ABS, term));
}

/* Each channel's largest weight. It makes channels of different scales comparable. */
static struct value *store_gains(struct graph *g, const struct convolution *c)
{
    struct node *node = create_helper(g, NODE_REDUCE, c->node);
    const struct shape shape = {1, {c->channel_count}};
    const struct position p = node_add_outers(g, node, &shape);
    expr point[MAX_AXES] = {0};
    place_axes(g, &c->channels, p.at[0], point);
    place_axes(g, &c->filters, node_add_inner(g, node, c->filter_count), point);
    for (int i = 0; i < 2; i++)
        point[c->windows[i].tap->number] = node_add_inner(g, node, c->windows[i].tap->extent);
    expr weight = expr_at(g, c->node->accumulators.items[0].factor, point, NULL);
    return node_store(g, node, &shape, p.at, accumulate_peak(g, node, weight));
}

struct value *store_peaks(struct graph *g, const struct convolution *c, int side)
{
    if (side != SIDE)
        return NULL;
    struct value *gains = store_gains(g, c);
    struct shape shape = tile_grid(g, c, SIDE);
    for (int i = 1; i < shape.rank; i++)
        shape.dims[i] = expr_offset(g, expr_scale(g, shape.dims[i], SIDE), WINOGRAD_TAPS - 1);
    struct node *node = create_helper(g, NODE_REDUCE, c->node);
    const struct position p = node_add_outers(g, node, &shape);
    expr channel = node_add_inner(g, node, c->channel_count);
    const struct image_tile first = {p.at[0], {expr_index(g, 0), expr_index(g, 0)}};
    expr input = tile_input(g, c, &first, p.at[1], p.at[2], channel);
    expr weighted = expr_mul(g, input, expr_load(g, gains, &channel));
    return node_store(g, node, &shape, p.at, accumulate_peak(g, node, weighted));
}

static const char *largest_of_three(struct kernel *k, const char *const *x, size_t stride)
{
    return kernel_format(k, "fmax(fmax(%s, %s), %s)", x[0], x[stride], x[2 * stride]);
}

/* Declares `windows`, which holds the peak of each output's window. */
static void declare_windows(struct kernel *k, struct graph *g, const struct image_tile *tile,
                            struct value *peaks)
{
    const char *runs[MAX_POINTS * SIDE];
    kernel_line(k, "float runs[%d], windows[%d];", COUNT_OF(runs), OUTPUTS);
    for (int i = 0; i < MAX_POINTS; i++) {
        const char *pixels[MAX_POINTS];
        for (int j = 0; j < MAX_POINTS; j++) {
            const expr index[] = {tile->image, expr_offset(g, tile->starts[0], i),
                                  expr_offset(g, tile->starts[1], j)};
            pixels[j] = emit_scalar(k, expr_load(g, peaks, index));
        }
        for (int j = 0; j < SIDE; j++) {
            runs[i * SIDE + j] = kernel_format(k, "runs[%d]", i * SIDE + j);
            kernel_line(k, "%s = %s;", runs[i * SIDE + j], largest_of_three(k, &pixels[j], 1));
        }
    }
    for (int i = 0; i < OUTPUTS; i++)
        kernel_line(k, "windows[%d] = %s;", i, largest_of_three(k, &runs[i], SIDE));
}

/* Opens a loop over the windows, and returns its variable. */
static expr open_windows(struct kernel *k, const char **window)
{
    expr number = kernel_unrolled_loop(k, "window", OUTPUTS);
    *window = kernel_format(k, "windows[%s]", emit_scalar(k, number));
    return number;
}

/* Declares `most` and `least`. The windows of outputs beyond the image's edge become infinite. */
static void declare_extremes(struct kernel *k, struct graph *g, const struct convolution *c,
                             const struct image_tile *tile)
{
    kernel_line(k, "float most = 0, least = INFINITY;");
    const int depth = kernel_depth(k);
    const char *window;
    const struct shape square = {2, {expr_index(g, SIDE), expr_index(g, SIDE)}};
    const struct position p = shape_unflatten(g, &square, open_windows(k, &window));
    expr exists = expr_bool(g, true);
    for (int i = 0; i < 2; i++) {
        expr place = expr_add(g, tile->starts[i], p.at[i]);
        exists = expr_and(g, exists, expr_less(g, place, c->windows[i].output->extent));
    }
    kernel_line(k, "most = fmax(most, %s);", window);
    if (!expr_is(exists, 1))
        kernel_line(k, "%s = %s ? %s : INFINITY;", window, emit_scalar(k, exists), window);
    kernel_line(k, "least = fmin(least, %s);", window);
    kernel_close_to(k, depth);
}

static void mark_windows(struct kernel *k)
{
    const int depth = kernel_depth(k);
    const char *window;
    const char *number = emit_scalar(k, open_windows(k, &window));
    kernel_line(k, "spoilt |= (uint)(%s * %d < most) << %s;", window, BEARABLE_RATIO, number);
    kernel_line(k, "blank |= (uint)(%s == 0) << %s;", window, number);
    kernel_line(k, "spoilt |= %s > 0 && %s * %d < most ? ~0U : 0;", window, window, OUTLIER_RATIO);
    kernel_close_to(k, depth);
}

void declare_spoilt_outputs(struct kernel *k, struct graph *g, const struct convolution *c,
                            const struct image_tile *tile, struct value *peaks)
{
    kernel_line(k, "uint spoilt = 0, blank = 0;");
    if (!peaks)
        return;
    const int depth = kernel_depth(k);
    declare_windows(k, g, tile, peaks);
    declare_extremes(k, g, c, tile);
    kernel_open(k, "if (least * %d < most)", BEARABLE_RATIO);
    mark_windows(k);
    kernel_close_to(k, depth);
}
