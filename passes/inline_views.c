/* A view is a map that costs its readers no more to compute than to load. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/inlining.h"
#include "passes/usage.h"

enum {
    MAX_VIEW_PARTS = 60,
    MAX_UNPACKING_COST = 18,
    MIN_UNPACKED_ELEMENTS = 8 * 1024 /* fewer are folded, or cost little to store */
};

/* Dequantised weights are as cheap to compute again as to read, and several times the size. */
static bool unpacks_weights(struct graph *g, const struct node *map)
{
    const struct store *store = &map->stores.items[0];
    if (!reads_only_constants(g, store->element) || element_cost(g, map) > MAX_UNPACKING_COST ||
        shape_size(g, &store->target->shape)->max < MIN_UNPACKED_ELEMENTS)
        return false;
    const struct value_list sources = node_sources(g, map);
    double bytes = 0;
    for (int i = 0; i < sources.count; i++)
        bytes += static_bytes(g, sources.items[i]);
    return 2 * bytes <= static_bytes(g, store->target);
}

static bool is_view(struct graph *g, const struct node *node)
{
    if (!is_simple_map(node) || node_parts_briefly(g, node).count > MAX_VIEW_PARTS)
        return false;
    expr element = node->stores.items[0].element;
    if (expr_is_uniform(element) || only_moves_data(element) || unpacks_weights(g, node))
        return true;
    return !(element->has & HAS_LOAD) && element_cost(g, node) < FUNCTION_COST;
}

bool inline_views(struct graph *g, struct error *err)
{
    (void)err;
    bool *is_chosen = arena_array(g->arena, (size_t)g->values.count, sizeof *is_chosen);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        node_rewrite(g, node, inline_load, is_chosen);
        if (is_view(g, node))
            is_chosen[node->stores.items[0].target->id] = true;
    }
    return true;
}
