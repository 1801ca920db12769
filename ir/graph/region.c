#include "ir/region.h"

#include "base/integers.h"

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

void control_define(struct graph *g, struct node *node, expr symbol, expr size)
{
    list_push(g->arena, &node->definitions, ((struct definition){symbol, size}));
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
    max = larger(smaller(max, SYMBOL_UNBOUNDED), 0);
    return (struct size_range){0, smaller(larger(typical_size(g, typical), 1), max), max};
}
