/* Outputs, scatters and control nodes take over a value's buffer, so nothing else may need it. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/usage.h"

struct owners {
    struct graph *g;
    const struct usage *usage;
    const struct region **regions;
    bool *is_taken; /* by value id */
};

/* False if it is not a kernel's result in the region that `opener` opens, or is taken already. */
static bool take(struct owners *o, const struct value *value, const struct node *opener)
{
    const struct region *home = o->regions[value->id];
    if (!home || home->opener != opener || o->is_taken[value->id])
        return false;
    o->is_taken[value->id] = true;
    return true;
}

/* Otherwise the scatter would overwrite what something has yet to read. */
static bool has_no_other_use(const struct owners *o, const struct node *scatter,
                             const struct value *base)
{
    const struct expr_list parts = node_parts(o->g, scatter);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->source == base)
            return false;
    }
    return o->usage[base->id].readers == 1;
}

/* As in v[i] = f(v[i - 1]). Once the scatter no longer reads it, the planner can drop its copy. */
static void read_carried_base_first(struct graph *g, struct node *scatter)
{
    const struct value *base = scatter->moves.items[0].from;
    expr *element = &scatter->stores.items[0].element;
    if (!base->producer || base->producer->kind != NODE_LOOP || !expr_is(scatter->condition, 1) ||
        !expr_loads(g, *element, base))
        return;
    expr stored = store_separately(g, scatter, *element);
    *element = stored ? stored : *element;
}

static void own_moves(struct owners *o, struct node *node, const struct node *opener)
{
    for (int i = 0; i < node->moves.count; i++) {
        struct value **from = &node->moves.items[i].from;
        if ((node->kind == NODE_SCATTER && !has_no_other_use(o, node, *from)) ||
            !take(o, *from, opener))
            *from = store_copy(o->g, *from, node);
    }
}

bool own_outputs(struct graph *g, struct error *err)
{
    (void)err;
    struct owners o = {g, count_readers(g), find_regions(g),
                       arena_array(g->arena, (size_t)g->values.count, sizeof(bool))};
    const struct node_list nodes = take_nodes(g);
    struct region *region = region_of_graph(g->arena);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        if (node->kind == NODE_SCATTER)
            read_carried_base_first(g, node);
        if (node->kind == NODE_SCATTER || closes_region(node))
            own_moves(&o, node, region->opener);
        region = region_after(g->arena, region, node);
        list_push(g->arena, &g->nodes, node);
    }
    for (int i = 0; i < g->outputs.count; i++) {
        struct port *output = &g->outputs.items[i];
        if (!take(&o, output->value, NULL))
            output->value = store_copy(g, output->value, NULL);
    }
    return true;
}
