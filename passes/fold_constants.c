#include "passes/passes.h"

#include "ir/address.h"
#include "ir/interpret.h"
#include "passes/usage.h"

/* What is not folded here is computed on the device, once, when the model is loaded. */
enum {
    ALWAYS_FOLDED_BYTES = 16 * 1024,
    MAX_FOLDED_REDUCTION = 1 << 24,
    /* For the whole graph, in points computed and bytes stored. */
    BASE_WORK = 64 << 20,
    WORK_PER_WEIGHT_BYTE = 8,
    ALWAYS_AFFORDED_WORK = 1024
};

static bool is_static(struct graph *g, const struct node *node)
{
    if (node_is_control(node) || (node->moves.count > 0 && !node->moves.items[0].from->data))
        return false;
    const struct expr_list parts = node_parts(g, node);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_SYMBOL ||
            (parts.items[i]->op == OP_LOAD && !parts.items[i]->source->data))
            return false;
    }
    for (int i = 0; i < node->axis_count; i++) {
        if (!expr_is_const(node->axes[i]->extent))
            return false;
    }
    for (int i = 0; i < node->stores.count; i++) {
        if (!shape_is_static(&node->stores.items[i].target->shape))
            return false;
    }
    return true;
}

/* An empty axis spares none of the loops round it. */
static double count_points(const struct node *node)
{
    double points = 1;
    for (int i = 0; i < node->axis_count; i++)
        points *= node->axes[i]->extent->max > 0 ? (double)node->axes[i]->extent->max : 1;
    return points;
}

static bool is_worth_folding(struct graph *g, const struct node *node)
{
    const struct value_list sources = node_sources(g, node);
    double growth = 0;
    for (int i = 0; i < sources.count; i++)
        growth -= static_bytes(g, sources.items[i]);
    for (int i = 0; i < node->stores.count; i++)
        growth += static_bytes(g, node->stores.items[i].target);
    return growth <= ALWAYS_FOLDED_BYTES &&
           (node->kind == NODE_MAP || count_points(node) <= MAX_FOLDED_REDUCTION);
}

static double find_work_limit(struct graph *g)
{
    const struct usage *usage = count_readers(g);
    double limit = BASE_WORK;
    for (int i = 0; i < g->values.count; i++) {
        if (g->values.items[i]->data && usage[i].readers > 0)
            limit += WORK_PER_WEIGHT_BYTE * static_bytes(g, g->values.items[i]);
    }
    return limit;
}

/* A long chain of nodes could otherwise make thousands of copies of one weight. */
static bool try_spending(struct graph *g, const struct node *node)
{
    double work = count_points(node);
    for (int i = 0; i < node->stores.count; i++)
        work += static_bytes(g, node->stores.items[i].target);
    if (work > ALWAYS_AFFORDED_WORK && g->folding_done + work > g->folding_limit)
        return false;
    g->folding_done += work;
    return true;
}

/* An index that a Range made needs no load and no check. NULL unless the elements count evenly. */
static expr as_progression(struct graph *g, expr load)
{
    const struct value *table = load->source;
    if ((table->type != TYPE_I64 && table->type != TYPE_I32) || (load->has & HAS_CHECK))
        return NULL;
    const int64_t count = shape_size(g, &table->shape)->max;
    if (count < 3)
        return NULL;
    const int64_t first = scalar_load(table->type, table->data, 0).i;
    const int64_t second = scalar_load(table->type, table->data, 1).i;
    if (first < 0 || first > INT32_MAX || second <= first || second > INT32_MAX / count)
        return NULL;
    for (int64_t i = 2; i < count; i++) {
        if (scalar_load(table->type, table->data, i).i != first + i * (second - first))
            return NULL;
    }
    return expr_offset(g, expr_scale(g, load_address(g, load), second - first), first);
}

static expr reload(struct graph *g, expr e, const expr *args, void *context)
{
    (void)context;
    if (e->op == OP_CAST && e->type == TYPE_INDEX && args[0]->op == OP_LOAD &&
        args[0]->source->data)
        return as_progression(g, args[0]);
    return e->op == OP_LOAD && e->source->data ? expr_load(g, e->source, args) : NULL;
}

bool fold_constants(struct graph *g, struct error *err)
{
    struct interpreter run = {.graph = g, .arena = g->arena};
    run.data = arena_array(g->arena, (size_t)g->values.count, sizeof *run.data);
    if (g->folding_limit == 0)
        g->folding_limit = find_work_limit(g);
    struct region *region = region_of_graph(g->arena);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        region = region_after(g->arena, region, node);
        /* Single elements of what has just been folded become literals. */
        node_rewrite(g, node, reload, NULL);
        if (!is_static(g, node) || !is_worth_folding(g, node) || !try_spending(g, node))
            continue;
        if (!interpret_node(&run, node, err)) {
            if (!region->outer)
                return false;
            continue; /* the region may never run */
        }
        for (int j = 0; j < node->stores.count; j++) {
            struct value *result = node->stores.items[j].target;
            result->data = run.data[result->id];
            result->producer = NULL;
        }
        node->stores.count = 0;
    }
    drop_empty_nodes(g);
    return true;
}
