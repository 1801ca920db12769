/* When a map is transposed in tiles, and how large those are. */
#include "codegen/templates/transpose/transpose.h"

enum {
    TILE_SIDE = 64,
    POINTS_PER_ITEM = 16,
    SHORTEST_WRITTEN_ROW = 8,
    SHORT_WRITTEN_ROW = 256,
    LEAST_TRANSPOSED = 8192 /* elements: the cache holds fewer */
};

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    struct transposition t;
    if (view_as_transposition(g, p->node, &t))
        p->view = arena_copy(g->arena, &t, sizeof t);
    return expr_bool(g, p->view != NULL);
}

static int tile_side(struct graph *g, const struct axis_list *axes, int most)
{
    int side = 2;
    while (side < most && side < typical_size(g, axes_extent(g, axes)))
        side *= 2;
    return side;
}

static struct schedule choose(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct transposition *t = p->view;
    const int64_t points = typical_size(g, node_extent(g, p->node, UINT64_MAX));
    int side = target->cache_bytes > 0 ? TILE_SIDE / 2 : target->vector_width;
    if (target->has_local_memory)
        side = points / POINTS_PER_ITEM < target->busy_items ? TILE_SIDE / 2 : TILE_SIDE;
    struct schedule s = {"transpose", widest_vector(p), .tile_m = tile_side(g, &t->read, side)};
    s.tile_n = tile_side(g, &t->written, side * side / s.tile_m);
    if (s.tile_n < side)
        s.tile_m = tile_side(g, &t->read, side * side / s.tile_n);
    /* A CPU does best where it can write whole rows, one after another. */
    const int whole_row = tile_side(g, &t->written, 2 * SHORT_WRITTEN_ROW);
    if (target->cache_bytes > 0 && whole_row <= SHORT_WRITTEN_ROW) {
        s.tile_m = tile_side(g, &t->read, side / 2);
        s.tile_n = whole_row;
    }
    return s;
}

static bool is_worthwhile(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct transposition *t = p->view;
    const struct schedule s = choose(p);
    return typical_size(g, node_extent(g, p->node, UINT64_MAX)) >= LEAST_TRANSPOSED &&
           typical_size(g, axes_extent(g, &t->written)) >= SHORTEST_WRITTEN_ROW &&
           transpose_fits(p, &s);
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    const struct schedule chosen = choose(p);
    for (struct schedule s = chosen; next_neighbour(&chosen, &s);) {
        if (s.width == chosen.width)
            offer(p, s, out);
    }
    offer(p, chosen, out);
}

const struct kernel_template transpose_template = {
    .name = "transpose",
    .match = match,
    .is_worthwhile = is_worthwhile,
    .fits = transpose_fits,
    .candidates = list_candidates,
    .choose = choose,
    .write = write_transpose,
};
