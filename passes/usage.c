#include "passes/usage.h"

enum {
    MAX_FUSED_TENSORS = 32,
    MAX_FUSED_PARTS = 500
};

void count_node(struct graph *g, struct usage *usage, struct node *node, int change)
{
    const struct value_list sources = node_sources(g, node);
    for (int i = 0; i < sources.count; i++) {
        usage[sources.items[i]->id].readers += change;
        if (change > 0)
            usage[sources.items[i]->id].reader = node;
    }
}

struct usage *count_readers(struct graph *g)
{
    struct usage *usage = arena_array(g->arena, (size_t)g->values.count, sizeof *usage);
    for (int i = 0; i < g->nodes.count; i++)
        count_node(g, usage, g->nodes.items[i], 1);
    for (int i = 0; i < g->outputs.count; i++)
        usage[g->outputs.items[i].value->id].readers++;
    return usage;
}

const struct region **find_regions(struct graph *g)
{
    const struct region **regions =
        (const struct region **)arena_array(g->arena, (size_t)g->values.count, sizeof(void *));
    struct region *region = region_of_graph(g->arena);
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        for (int j = 0; j < node->stores.count; j++)
            regions[node->stores.items[j].target->id] = region;
        region = region_after(g->arena, region, node);
    }
    return regions;
}

bool fits_one_kernel(struct graph *g, const struct node *node)
{
    return node_parts_briefly(g, node).count <= MAX_FUSED_PARTS &&
           node_sources(g, node).count + node->stores.count <= MAX_FUSED_TENSORS;
}

void drop_empty_nodes(struct graph *g)
{
    int kept = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        if (g->nodes.items[i]->stores.count > 0 || node_is_control(g->nodes.items[i]))
            g->nodes.items[kept++] = g->nodes.items[i];
    }
    g->nodes.count = kept;
}

double static_bytes(struct graph *g, const struct value *value)
{
    return (double)shape_size(g, &value->shape)->max * (double)dtype_size(value->type);
}

void drop_inner_axes(struct graph *g, struct node *node)
{
    struct node frame = {0};
    expr replacements[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        const bool is_inner = node->inner & var_bit(i);
        replacements[i] =
            is_inner ? expr_index(g, 0) : node_add_outer(g, &frame, node->axes[i]->extent);
    }
    node_change_axes(g, node, &frame, replacements);
}

static void pin_values(bool *is_pinned, const struct node *node)
{
    for (int i = 0; i < node->moves.count; i++) {
        is_pinned[node->moves.items[i].from->id] = true;
        is_pinned[node->moves.items[i].to->id] = true;
    }
    for (int i = 0; i < node->stacks.count; i++)
        is_pinned[node->stacks.items[i].from->id] = true;
    if (node->fetched)
        is_pinned[node->fetched->id] = true;
}

bool *find_pinned(struct graph *g)
{
    bool *is_pinned = arena_array(g->arena, (size_t)g->values.count, sizeof *is_pinned);
    for (int i = 0; i < g->outputs.count; i++)
        is_pinned[g->outputs.items[i].value->id] = true;
    for (int i = 0; i < g->nodes.count; i++)
        pin_values(is_pinned, g->nodes.items[i]);
    return is_pinned;
}
