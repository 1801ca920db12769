#include "ir/region.h"

struct node *control_create(struct graph *g, enum node_kind kind)
{
    struct node *node = node_create(g, kind);
    list_push(g->arena, &g->controls, node);
    node->moment = g->controls.count;
    return node;
}

struct region *region_of_graph(struct arena *arena)
{
    return arena_alloc(arena, sizeof(struct region));
}

struct region *region_after(struct arena *arena, struct region *region, const struct node *node)
{
    if (closes_region(node)) {
        region->has_ended = true;
        region = region->outer;
    }
    if (!opens_region(node))
        return region;
    return arena_copy(arena, &(struct region){region, node, false}, sizeof *region);
}

struct value *control_add_move(struct graph *g, struct node *node, struct value *from,
                               const struct shape *shape)
{
    struct value *to = graph_add_value(g, from->type, shape);
    to->producer = node;
    list_push(g->arena, &node->moves, ((struct move){from, to}));
    return to;
}

struct size_range range_of_size(struct graph *g, expr typical, int64_t max)
{
    struct size_range range = {0, typical_size(g, typical), max};
    range.max = range.max > SYMBOL_UNBOUNDED ? SYMBOL_UNBOUNDED : range.max;
    range.max = range.max < 0 ? 0 : range.max;
    range.typical = range.typical < 1 ? 1 : range.typical;
    range.typical = range.typical > range.max ? range.max : range.typical;
    return range;
}
