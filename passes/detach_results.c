/* Undoes some greedy fusions. In a rotary embedding, x * cos becomes a second result of the
 * contraction that makes x, though the map that reads it could compute it without the extra
 * store. */
#include "passes/passes.h"

#include "passes/usage.h"

static bool has_one_map_as_reader(const struct usage *usage, const struct value *value)
{
    const struct node *reader = usage[value->id].reader;
    return usage[value->id].readers == 1 && reader && reader->kind == NODE_MAP;
}

/* The store's element with another of the node's results in place of its accumulators, or NULL. */
static expr from_other_result(struct graph *g, const struct node *node, const struct store *store)
{
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *other = &node->stores.items[i];
        if (other == store)
            continue;
        expr load = expr_load(g, other->target, other->position.at);
        expr element = expr_replace(g, store->element, other->element, load);
        if (!(element->has & HAS_ACC))
            return element;
    }
    return NULL;
}

static void detach(struct graph *g, struct node *node, int number, expr element)
{
    struct node *map = node_copy(g, node);
    map->kind = NODE_MAP;
    map->accumulators.count = 0;
    map->stores.count = 0;
    struct store store = node->stores.items[number];
    store.element = element;
    node_add_store(g, map, store);
    drop_inner_axes(g, map);
    node->stores.count--;
    for (int i = number; i < node->stores.count; i++)
        node->stores.items[i] = node->stores.items[i + 1];
}

bool detach_results(struct graph *g, struct error *err)
{
    (void)err;
    const struct usage *usage = count_readers(g);
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        list_push(g->arena, &g->nodes, node);
        for (int j = node->stores.count - 1; j > 0 && node->kind == NODE_CONTRACT; j--) {
            const struct store *store = &node->stores.items[j];
            expr element = has_one_map_as_reader(usage, store->target)
                               ? from_other_result(g, node, store)
                               : NULL;
            if (element) {
                detach(g, node, j, element);
                break;
            }
        }
    }
    return true;
}
