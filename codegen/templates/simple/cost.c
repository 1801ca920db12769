/* Maps and reductions wait for memory, so the aim is wide accesses and enough work-items. */
#include "codegen/templates/simple/simple.h"

#include "ir/address.h"

#include <math.h>

enum {
    SHORT_ROW = 16,
    MANY_TAPS = 25,
    SMALL_WINDOW = 49,
    MOST_ROWS = 8,
    VECTORS_PER_SLICE = 4,
    SCALARS_PER_SLICE = 12,
    TILE_SIDE = 64,
    SHORT_WRITTEN_ROW = 256,
    LEAST_TRANSPOSED = 8192 /* elements: the cache holds fewer */
};

static bool is_narrow_or_small(struct graph *g, const struct value *value, int64_t points)
{
    return dtype_size(value->type) <= 2 ||
           typical_size(g, shape_size(g, &value->shape)) * MOST_ROWS <= points;
}

int widest_vector(const struct generator *gen, const struct node *node)
{
    struct graph *g = gen->g;
    const int width = gen->target->vector_width;
    const int64_t points = typical_size(g, node_extent(g, node, UINT64_MAX));
    bool is_narrow = gen->target->doubles_narrow_vectors;
    const struct value_list sources = node_sources(g, node);
    for (int i = 0; i < sources.count; i++)
        is_narrow &= is_narrow_or_small(g, sources.items[i], points);
    for (int i = 0; i < node->stores.count; i++)
        is_narrow &= is_narrow_or_small(g, node->stores.items[i].target, points);
    return is_narrow ? 2 * width : width;
}

/* Wider vectors mean fewer work-items, which a small tensor cannot spare. */
static int first_width(const struct generator *gen, const struct node *node, uint64_t parallel_axes)
{
    const int widest = widest_vector(gen, node);
    const int64_t points = typical_size(gen->g, node_extent(gen->g, node, parallel_axes));
    return points / widest >= gen->target->busy_items ? widest : gen->target->vector_width;
}

static bool vectors_follow_memory(struct graph *g, const struct node *node, int width)
{
    const struct axis_list outer = pointwise_axes(g, node);
    if (outer.count == 0 || expr_divisible(g, outer.axes[outer.count - 1]->extent, width))
        return outer.count > 0;
    /* Otherwise vectors straddle rows, which works only if nothing broadcasts along them. */
    expr lane = lane_variable(g, width);
    expr vector = expr_var(g, 0, expr_floor_div(g, axes_extent(g, &outer), expr_index(g, width)));
    expr point[MAX_AXES] = {0};
    place_axes(g, &outer, expr_add(g, expr_scale(g, vector, width), lane), point);
    for (int i = 0; i < node->stores.count; i++) {
        if (!loads_whole_vectors(g, expr_at(g, node->stores.items[i].element, point, NULL), lane))
            return false;
    }
    return node->kind == NODE_MAP;
}

/* It takes the window to be square, and weighted; a further row of results adds a line of it. */
static bool window_fits(const struct generator *gen, const struct node *node,
                        const struct schedule *s)
{
    const double taps = (double)node_extent(gen->g, node, node->inner)->max;
    const double vectors = 2 * taps + (s->item_m - 1) * (sqrt(taps) + 1);
    return !gen->target->gpu || vectors * s->width <= gen->target->gpu->window_floats;
}

static struct schedule choose_pointwise(const struct generator *gen, const struct node *node)
{
    struct graph *g = gen->g;
    struct schedule s = {TEMPLATE_POINTWISE, .width = first_width(gen, node, ~node->inner),
                         .item_m = 1};
    while (s.width > 1 && !(pointwise_fits(g, node, &s) && vectors_follow_memory(g, node, s.width)))
        s.width /= 2;
    /* Results that share their work are all in registers at once. */
    const int registers = gen->target->vector_registers * gen->target->vector_width;
    while (s.width > 1 && node->stores.count * s.width > registers)
        s.width /= 2;
    if (node->kind == NODE_MAP || node_extent(g, node, node->inner)->max > SMALL_WINDOW)
        return s;
    while (s.width > 1 && !window_fits(gen, node, &s))
        s.width /= 2;
    const int64_t items = typical_size(g, node_extent(g, node, ~node->inner)) / s.width;
    /* Few work-items wait for their taps in turn. Narrower ones have more loads under way. */
    if (gen->target->gpu && items < gen->target->busy_items && s.width > 2 &&
        typical_size(g, node_extent(g, node, node->inner)) >= MANY_TAPS) {
        s.width = 2;
        return s;
    }
    const int vectors = s.width > gen->target->vector_width ? 2 : 1;
    for (s.item_m = MOST_ROWS; s.item_m > 1; s.item_m--) {
        const bool fits_registers = s.item_m * vectors <= gen->target->vector_registers / 4;
        if (fits_registers && items / s.item_m >= gen->target->busy_items &&
            window_fits(gen, node, &s) && pointwise_fits(g, node, &s))
            break;
    }
    return s;
}

static struct schedule choose_row(const struct generator *gen, const struct node *node)
{
    struct graph *g = gen->g;
    const bool is_across = rows_are_columns(g, node);
    const bool cooperates = gen->target->has_local_memory;
    expr length = node_extent(g, node, node->inner);
    struct schedule s = {TEMPLATE_ROW, .width = first_width(gen, node, UINT64_MAX), .slices = 1};
    /* Work-items that cooperate read neighbouring scalars as fast as a ragged vector. */
    while (s.width > 1 && (!row_fits(gen, node, &s) ||
                           (!is_across && (length->max < s.width ||
                                           (cooperates && !expr_divisible(g, length, s.width))))))
        s.width /= 2;
    const int64_t rows =
        typical_size(g, node_extent(g, node, ~node->inner)) / (is_across ? s.width : 1);
    const int64_t steps = typical_size(g, length) / (is_across ? 1 : s.width);
    const int each = s.width == 1 ? SCALARS_PER_SLICE : VECTORS_PER_SLICE;
    for (;;) {
        struct schedule wider = s;
        wider.slices *= 2;
        const bool lacks_items = rows * s.slices < gen->target->busy_items &&
                                 wider.slices * (is_across ? 2 : 1) <= steps;
        const bool is_scattered = !is_across && steps > (int64_t)s.slices * each;
        /* Unless there are so few columns that their groups would leave the device idle. */
        const bool keeps_columns_together =
            !is_across || wider.slices * 4 <= gen->target->group_size || rows < 4 ||
            (rows * s.slices * SHORT_ROW < gen->target->busy_items && steps > s.slices * SHORT_ROW);
        if (!(lacks_items || is_scattered) || !keeps_columns_together ||
            !row_fits(gen, node, &wider))
            return s;
        s = wider;
    }
}

static bool suits_pointwise(const struct generator *gen, const struct node *node)
{
    struct graph *g = gen->g;
    if (node->kind == NODE_MAP)
        return true;
    if (!pointwise_fits(g, node, &(struct schedule){.width = 1, .item_m = 1}))
        return false;
    const int64_t length = typical_size(g, node_extent(g, node, node->inner));
    const int64_t outputs = typical_size(g, node_extent(g, node, ~node->inner));
    const bool is_window = row_address(g, node)->vars & node->inner && length <= SMALL_WINDOW &&
                           outputs >= gen->target->busy_items / 8;
    return length < SHORT_ROW || (is_window && rows_are_columns(g, node));
}

static int tile_side(struct graph *g, const struct axis_list *axes, int most)
{
    int side = 2;
    while (side < most && side < typical_size(g, axes_extent(g, axes)))
        side *= 2;
    return side;
}

static bool choose_transpose(const struct generator *gen, const struct node *node,
                             struct schedule *s)
{
    struct graph *g = gen->g;
    const struct target *target = gen->target;
    const int64_t points = typical_size(g, node_extent(g, node, UINT64_MAX));
    struct transposition t;
    if (points < LEAST_TRANSPOSED || !view_as_transposition(g, node, &t) ||
        typical_size(g, axes_extent(g, &t.written)) < MOST_ROWS)
        return false;
    int side = target->cache_bytes > 0 ? TILE_SIDE / 2 : target->vector_width;
    if (target->has_local_memory)
        side = points / SHORT_ROW < target->busy_items ? TILE_SIDE / 2 : TILE_SIDE;
    *s = (struct schedule){TEMPLATE_TRANSPOSE, widest_vector(gen, node),
                           .tile_m = tile_side(g, &t.read, side)};
    s->tile_n = tile_side(g, &t.written, side * side / s->tile_m);
    if (s->tile_n < side)
        s->tile_m = tile_side(g, &t.read, side * side / s->tile_n);
    /* A CPU does best where it can write whole rows, one after another. */
    const int whole_row = tile_side(g, &t.written, 2 * SHORT_WRITTEN_ROW);
    if (target->cache_bytes > 0 && whole_row <= SHORT_WRITTEN_ROW) {
        s->tile_m = tile_side(g, &t.read, side / 2);
        s->tile_n = whole_row;
    }
    return transpose_fits(gen, node, s);
}

struct schedule choose_simple_schedule(const struct generator *gen, const struct node *node)
{
    struct schedule s;
    if (choose_transpose(gen, node, &s))
        return s;
    return suits_pointwise(gen, node) ? choose_pointwise(gen, node) : choose_row(gen, node);
}
