/* A pool's windows overlap. Reducing along one of their axes first, for each line of the input,
 * takes 2k steps for each result instead of k * k. */
#include "codegen/lower/passes.h"

#include "codegen/lower/axes.h"
#include "codegen/lower/windows.h"

enum {
    MOST_TAPS_AT_ONCE = 49,
    LEAST_SAVING = 2 /* as a ratio of steps */
};

/* Reduces over all the inner axes but the window's tap. Returns the load that replaces the term. */
static expr reduce_lines(struct graph *g, const struct node *node, const struct window *w)
{
    const struct axis_list outer = output_axes(g, node);
    struct node *lines = create_helper(g, NODE_REDUCE, node);
    struct shape shape = {.rank = outer.count};
    struct position stored = {0};
    struct position loaded = {0};
    expr point[MAX_AXES] = {0};
    for (int d = 0; d < outer.count; d++) {
        expr axis = outer.axes[d];
        const bool slides = axis == w->output;
        shape.dims[d] = slides ? w->span : axis->extent;
        stored.at[d] = node_add_outer(g, lines, shape.dims[d]);
        loaded.at[d] = slides ? index_combine(g, axis, w->stride, w->tap) : axis;
        point[(slides ? w->tap : axis)->number] = stored.at[d];
    }
    point[w->output->number] = expr_index(g, 0);
    for (int i = 0; i < node->axis_count; i++)
        if ((node->inner & var_bit(i)) && node->axes[i] != w->tap)
            point[i] = node_add_inner(g, lines, node->axes[i]->extent);
    const struct accumulator a = accumulator_at(g, node->accumulators.items, point, NULL);
    expr result = node_accumulate(g, lines, a.op, a.term);
    return expr_load(g, node_store(g, lines, &shape, stored.at, result), loaded.at);
}

static bool saves_steps(struct graph *g, const struct node *node, const struct window *w)
{
    const double taps = (double)typical_size(g, node_extent(g, node, node->inner));
    const double along = (double)typical_size(g, w->tap->extent);
    const double lines =
        (double)typical_size(g, w->span) / (double)typical_size(g, w->output->extent);
    return taps > MOST_TAPS_AT_ONCE && LEAST_SAVING * (lines * taps / along + along) <= taps;
}

/* Keeps only one of the inner axes. */
static void keep_tap(struct graph *g, struct node *node, expr tap)
{
    struct node frame = {0};
    expr axes[MAX_AXES] = {0};
    for (int i = 0; i < node->axis_count; i++)
        if (!(node->inner & var_bit(i)) || node->axes[i] == tap)
            axes[i] = node_add_axis(g, &frame, node->axes[i]->extent, node->axes[i] == tap);
    node_change_axes(g, node, &frame, axes);
}

void separate_windows(struct graph *g, struct node *node)
{
    if (node->kind != NODE_REDUCE || node->accumulators.count != 1 || node_stores_inner(node) ||
        __builtin_popcountll(node->inner) < 2 || output_axes(g, node).count > MAX_RANK)
        return;
    const struct windows windows = find_windows(g, node);
    const struct window *slowest = windows.items;
    if (windows.count == 0 || !saves_steps(g, node, slowest))
        return;
    node->accumulators.items[0].term = reduce_lines(g, node, slowest);
    keep_tap(g, node, slowest->tap);
}
