#include "passes/passes.h"

#include "passes/usage.h"

static void drop_dead_stores(struct node *node, const bool *is_live)
{
    int kept = 0;
    for (int i = 0; i < node->stores.count; i++) {
        const struct store store = node->stores.items[i];
        if (is_live[store.target->id])
            node->stores.items[kept++] = store;
        else
            store.target->producer = NULL;
    }
    node->stores.count = kept;
}

static bool uses_accumulator(struct graph *g, const struct node *node, int number)
{
    const struct expr_list parts = node_parts(g, node);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_ACC && parts.items[i]->number == number)
            return true;
    }
    return false;
}

static expr close_gap(struct graph *g, expr e, const expr *args, void *gap)
{
    (void)args;
    const bool moves = e->op == OP_ACC && e->number > *(const int *)gap;
    return moves ? expr_acc(g, e->number - 1, e->type) : NULL;
}

/* A reduction keeps one, used or not. */
static void drop_dead_accumulators(struct graph *g, struct node *node)
{
    for (int gap = node->accumulators.count - 1; gap >= 0 && node->accumulators.count > 1; gap--) {
        if (uses_accumulator(g, node, gap))
            continue;
        node->accumulators.count--;
        for (int i = gap; i < node->accumulators.count; i++)
            node->accumulators.items[i] = node->accumulators.items[i + 1];
        node_rewrite(g, node, close_gap, &gap);
    }
}

bool remove_dead(struct graph *g, struct error *err)
{
    (void)err;
    bool *is_live = arena_array(g->arena, (size_t)g->values.count, sizeof *is_live);
    for (int i = 0; i < g->outputs.count; i++)
        is_live[g->outputs.items[i].value->id] = true;
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        struct node *node = g->nodes.items[i];
        drop_dead_stores(node, is_live);
        if (node->stores.count == 0)
            continue;
        drop_dead_accumulators(g, node);
        const struct value_list sources = node_sources(g, node);
        for (int j = 0; j < sources.count; j++)
            is_live[sources.items[j]->id] = true;
    }
    drop_empty_nodes(g);
    return true;
}
