#include "codegen/tuning/sites.h"

#include "codegen/axes.h"
#include "codegen/plan.h"
#include "codegen/tuning/isolate.h"

static struct site measure(const struct isolated *alone)
{
    struct graph *g = alone->g;
    const struct node *node = alone->node;
    struct site site = {.key = isolated_key(alone),
                        .operations = (double)typical_size(g, node_extent(g, node, UINT64_MAX))};
    for (int i = 0; i < alone->sources.count; i++) {
        const struct value *source = alone->sources.items[i];
        const double bytes = (double)typical_size(g, value_bytes(g, source));
        site.bytes += bytes;
        site.weight_bytes += source->data ? bytes : 0;
    }
    for (int i = 0; i < node->stores.count; i++)
        site.bytes += (double)typical_size(g, value_bytes(g, node->stores.items[i].target));
    return site;
}

static bool reads_only_weights(const struct isolated *alone)
{
    for (int i = 0; i < alone->sources.count; i++) {
        if (!alone->sources.items[i]->data)
            return false;
    }
    return true;
}

static void add_node(struct graph *g, struct site_list *sites, struct site site, int position)
{
    int slot = 0;
    while (slot < sites->count && sites->items[slot].key != site.key)
        slot++;
    if (slot == sites->count)
        list_push(g->arena, sites, site);
    list_push(g->arena, &sites->items[slot].positions, position);
}

struct site_list find_sites(struct graph *g)
{
    struct site_list sites = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        if (node->kind != NODE_MAP && node->kind != NODE_REDUCE && node->kind != NODE_CONTRACT)
            continue;
        struct arena scratch = {.on_exhausted = g->arena->on_exhausted};
        const struct isolated alone = isolate_node(g, node, &scratch);
        const struct site site = measure(&alone);
        if (site.operations > 0 && !reads_only_weights(&alone))
            add_node(g, &sites, site, i);
        arena_free(&scratch);
    }
    return sites;
}
