/* What the templates that give each work-group a tile of a contraction's output all do. */
#include "codegen/templates/tiled/tiling.h"

struct tile place_tile(struct kernel *k, struct graph *g, const struct contraction *c,
                       const struct schedule *s, int group_size)
{
    const expr *extents = c->extents;
    expr down = expr_ceil_div(g, extents[AXIS_M], expr_index(g, s->tile_m));
    expr across = expr_ceil_div(g, extents[AXIS_N], expr_index(g, s->tile_n));
    /* Groups that run together share a part of the larger operand, which is then fetched once. */
    const bool goes_down = typical_size(g, extents[AXIS_N]) > typical_size(g, extents[AXIS_M]);
    const struct shape grid = {
        3, {extents[AXIS_BATCH], goes_down ? across : down, goes_down ? down : across}};
    struct tile tile;
    expr group;
    kernel_groups(k, shape_size(g, &grid), group_size, &group, &tile.item);
    const struct position p = shape_unflatten(g, &grid, group);
    tile.batch = kernel_name(k, "batch", p.at[0], grid.dims[0]);
    tile.first_row = expr_scale(g, kernel_name(k, "tile_m", p.at[1 + goes_down], down), s->tile_m);
    tile.first_column =
        expr_scale(g, kernel_name(k, "tile_n", p.at[2 - goes_down], across), s->tile_n);
    return tile;
}

void finish_run(struct kernel *k, struct graph *g, const struct contraction *c,
                const struct tile *tile, expr m, expr run, int width, const char *sums)
{
    const int depth = kernel_depth(k);
    expr n = c->extents[AXIS_N];
    expr position[] = {tile->batch, m, NULL};
    run = expr_add(g, expr_floor_div(g, tile->first_column, expr_index(g, width)), run);
    if (expr_divisible(g, n, width)) {
        expr lane = kernel_lane(k, width);
        run = kernel_guard(k, "n", run, expr_floor_div(g, n, expr_index(g, width)));
        position[AXIS_N] = expr_add(g, expr_scale(g, run, width), lane);
        emit_epilogue(k, g, c, position, sums, lane);
        kernel_close_to(k, depth);
        return;
    }
    for (int i = 0; i < width; i++) {
        position[AXIS_N] = kernel_guard(k, "n", expr_offset(g, expr_scale(g, run, width), i), n);
        emit_epilogue(k, g, c, position, kernel_format(k, "%s.s%d", sums, i), kernel_lane(k, 1));
        kernel_close_to(k, depth);
    }
}
