/* Chooses the pointwise schedule. Memory is the limit, so it wants many wide loads at once. */
#include "codegen/templates/pointwise/pointwise.h"

#include "codegen/templates/batches.h"
#include "ir/address.h"

#include <math.h>

enum {
    SHORT_ROW = 16,
    MANY_TAPS = 25,
    SMALL_WINDOW = 49,
    MOST_ROWS = 8,
    LONGEST_SERIAL_ROW = 1024
};

static expr match(struct problem *p)
{
    return expr_bool(p->gen.g, p->walk.first || !node_stores_inner(p->node));
}

static bool has_length_from_data(struct graph *g, const struct node *node)
{
    for (int i = 0; i < node->axis_count; i++)
        if ((node->inner & var_bit(i)) && !expr_is_const(node->axes[i]->extent) &&
            useful_extent(g, node, node->accumulators.items, node->axes[i]))
            return true;
    return false;
}

/* A longer row is better shared among work-items. */
static bool is_worthwhile(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    if (node->kind == NODE_MAP || has_length_from_data(g, node))
        return true;
    const int64_t length = typical_size(g, node_extent(g, node, node->inner));
    const int64_t outputs = typical_size(g, node_extent(g, node, ~node->inner));
    const bool is_window = row_address(g, node)->vars & node->inner && length <= SMALL_WINDOW &&
                           outputs >= p->gen.target->busy_items / 8;
    return length < SHORT_ROW || (is_window && rows_are_columns(g, node));
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    struct graph *g = p->gen.g;
    if (typical_size(g, node_extent(g, p->node, p->node->inner)) > LONGEST_SERIAL_ROW)
        return;
    for (int width = widest_vector(p); width >= 1; width /= 2) {
        for (int rows = 1; rows <= MOST_ROWS; rows++)
            offer(p, (struct schedule){"pointwise", width, .item_m = rows}, out);
    }
}

static bool vectors_follow_memory(const struct problem *p, int width)
{
    struct graph *g = p->gen.g;
    const struct axis_list outer = output_axes(g, p->node);
    return outer.count > 0 && (expr_divisible(g, outer.axes[outer.count - 1]->extent, width) ||
                               lies_flat(g, p->node, width) || overlaps_vectors(p, width));
}

/* It takes the window to be square, and weighted; a further row of results adds a line of it. */
static bool window_fits(const struct problem *p, const struct schedule *s)
{
    const double taps = (double)node_extent(p->gen.g, p->node, p->node->inner)->max;
    const double vectors = 2 * taps + (s->item_m - 1) * (sqrt(taps) + 1);
    return !p->gen.target->gpu || vectors * s->width <= p->gen.target->gpu->window_floats;
}

static struct schedule choose(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct node *node = p->node;
    struct schedule s = {"pointwise", .width = first_width(p, ~node->inner), .item_m = 1};
    while (s.width > 1 && !(pointwise_fits(p, &s) && vectors_follow_memory(p, s.width)))
        s.width /= 2;
    /* Results that share their work are all in registers at once. */
    const int registers = target->vector_registers * target->vector_width;
    while (s.width > 1 && node->stores.count * s.width > registers)
        s.width /= 2;
    if (node->kind == NODE_MAP || node_extent(g, node, node->inner)->max > SMALL_WINDOW)
        return s;
    while (s.width > 1 && !window_fits(p, &s))
        s.width /= 2;
    const int64_t items = typical_size(g, node_extent(g, node, ~node->inner)) / s.width;
    /* Few work-items wait for their taps in turn. Narrower ones have more loads under way. */
    if (target->gpu && items < target->busy_items && s.width > 2 &&
        typical_size(g, node_extent(g, node, node->inner)) >= MANY_TAPS) {
        s.width = 2;
        return s;
    }
    const int vectors = s.width > target->vector_width ? 2 : 1;
    for (s.item_m = MOST_ROWS; s.item_m > 1; s.item_m--) {
        const bool fits_registers = s.item_m * vectors <= target->vector_registers / 4;
        if (fits_registers && items / s.item_m >= target->busy_items && window_fits(p, &s) &&
            pointwise_fits(p, &s))
            break;
    }
    return s;
}

const struct kernel_template pointwise_template = {
    .name = "pointwise",
    .match = match,
    .is_worthwhile = is_worthwhile,
    .fits = pointwise_fits,
    .candidates = list_candidates,
    .choose = choose,
    .choose_variants = choose_for_batches,
    .write = write_pointwise,
};
