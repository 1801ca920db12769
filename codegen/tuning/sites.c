#include "codegen/tuning/sites.h"

#include "codegen/plan/plan.h"
#include "codegen/templates/template.h"

static struct site measure(const struct isolated *alone)
{
    struct graph *g = alone->g;
    const struct node *node = workload_end(&alone->workload);
    struct site site = {.key = isolated_key(alone)};
    for (int i = 0; i < alone->workload.count; i++)
        site.operations +=
            (double)typical_size(g, node_extent(g, alone->workload.nodes[i], UINT64_MAX));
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

/* The workload that the node ends. It is empty if there is none that has a schedule. */
static struct workload workload_ending_in(const struct attention_list *attentions,
                                          struct node *node)
{
    if (node_is_control(node) || is_ordered(node))
        return (struct workload){0};
    const struct attention *a = attention_with(attentions, node);
    if (!a)
        return (struct workload){1, {node}};
    return (struct workload){node == a->mixture ? 3 : 0, {a->products, a->softmax, a->mixture}};
}

struct site_list find_sites(struct graph *g, const struct target *target)
{
    const struct attention_list fused =
        find_fused_attentions(&(struct generator){.g = g, .target = target});
    struct site_list sites = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        const struct workload workload = workload_ending_in(&fused, g->nodes.items[i]);
        if (workload.count == 0)
            continue;
        struct arena scratch = {.heap = g->arena->heap};
        const struct isolated alone = isolate(g, &workload, true, &scratch);
        struct site site = measure(&alone);
        site.workload = workload;
        if (site.operations > 0 && !reads_only_weights(&alone))
            add_node(g, &sites, site, i);
        arena_free(&scratch);
    }
    return sites;
}
