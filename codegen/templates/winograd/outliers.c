/* Guards Winograd's accuracy. In a tile of 4x4 outputs, each output has the rounding error of
 * the tile's largest pixel, even if that lies outside its window. This finds the outputs whose
 * own windows are too small beside that pixel, so that they are computed directly. A 2x2 tile
 * mixes no such pixels in. */
#include "codegen/templates/winograd/winograd.h"

enum {
    SIDE = 4,
    /* How many times a window's peak the tile's may be. */
    BEARABLE_RATIO = 64,
    /* Beyond this the windows that hold the outlier are suspect too: its weight may be near 0. */
    OUTLIER_RATIO = 4096
};

struct outliers {
    struct graph *g;
    struct kernel *k;
    const struct image_tile *tile;
    bool unrolls;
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

/* Declares `runs`: for each row of the tile's pixels, the peaks of its four runs of three. */
static void declare_runs(const struct outliers *o, struct value *peaks)
{
    struct graph *g = o->g;
    struct kernel *k = o->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "float4 runs[%d];", MAX_POINTS);
    expr row = kernel_short_loop(k, "row", MAX_POINTS, o->unrolls);
    expr lane = kernel_lane(k, SIDE);
    const char *pixels[WINOGRAD_TAPS];
    for (int i = 0; i < WINOGRAD_TAPS; i++) {
        const expr index[] = {o->tile->image, expr_add(g, o->tile->starts[0], row),
                              expr_add(g, o->tile->starts[1], expr_offset(g, lane, i))};
        pixels[i] = emit_vector(k, expr_load(g, peaks, index), lane);
    }
    kernel_line(k, "runs[%s] = fmax(fmax(%s, %s), %s);", emit_scalar(k, row), pixels[0], pixels[1],
                pixels[2]);
    kernel_close_to(k, depth);
}

/* Declares `windows`, which holds the peak of each output's window, and the extremes of those,
 * `most` and `least`. The windows of outputs beyond the image's edge become infinite. */
static void declare_windows(const struct outliers *o, const struct convolution *c)
{
    struct graph *g = o->g;
    struct kernel *k = o->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "float4 windows[%d], highs = 0, lows = INFINITY;", SIDE);
    expr row = kernel_short_loop(k, "row", SIDE, o->unrolls);
    const char *i = emit_scalar(k, row);
    expr has_row = expr_less(g, expr_add(g, o->tile->starts[0], row), c->windows[0].output->extent);
    expr columns = expr_min(g, expr_sub(g, c->windows[1].output->extent, o->tile->starts[1]),
                            expr_index(g, SIDE));
    const char *count = emit_scalar(k, expr_select(g, has_row, columns, expr_index(g, 0)));
    kernel_line(k, "const float4 peak = fmax(fmax(runs[%s], runs[%s + 1]), runs[%s + 2]);", i, i,
                i);
    kernel_line(k, "windows[%s] = (int4)(0, 1, 2, 3) < (int)(%s) ? peak : INFINITY;", i, count);
    kernel_line(k, "highs = fmax(highs, peak);");
    kernel_line(k, "lows = fmin(lows, windows[%s]);", i);
    kernel_close_to(k, depth);
    kernel_line(k, "const float most = fmax(fmax(highs.x, highs.y), fmax(highs.z, highs.w));");
    kernel_line(k, "const float least = fmin(fmin(lows.x, lows.y), fmin(lows.z, lows.w));");
}

static void mark_windows(const struct outliers *o)
{
    struct kernel *k = o->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "int4 faint = 0, empty = 0;");
    const char *i = emit_scalar(k, kernel_short_loop(k, "row", SIDE, o->unrolls));
    kernel_line(k, "const int4 bits = (int4)(1, 2, 4, 8) << %s * %d;", i, SIDE);
    kernel_line(k, "faint |= windows[%s] * %d < most ? bits : 0;", i, BEARABLE_RATIO);
    kernel_line(k, "faint |= windows[%s] > 0 && windows[%s] * %d < most;", i, i, OUTLIER_RATIO);
    kernel_line(k, "empty |= windows[%s] == 0 ? bits : 0;", i);
    kernel_close_to(k, depth);
    kernel_line(k, "spoilt = faint.x | faint.y | faint.z | faint.w;");
    kernel_line(k, "blank = empty.x | empty.y | empty.z | empty.w;");
}

void declare_spoilt_outputs(struct kernel *k, struct graph *g, const struct convolution *c,
                            const struct image_tile *tile, bool unrolls)
{
    kernel_line(k, "uint spoilt = 0, blank = 0;");
    if (!c->peaks)
        return;
    const struct outliers o = {g, k, tile, unrolls};
    const int depth = kernel_depth(k);
    declare_runs(&o, c->peaks);
    declare_windows(&o, c);
    kernel_open(k, "if (least * %d < most)", BEARABLE_RATIO);
    mark_windows(&o);
    kernel_close_to(k, depth);
}
