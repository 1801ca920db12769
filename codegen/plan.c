/* Puts the nodes' launches in order, each after its helpers, and moves to load time those that
 * depend on nothing but weights. */
#include "codegen/plan.h"

#include "codegen/dispatch.h"

struct planner {
    struct generator gen;
    struct plan *plan;
    LIST(bool) is_fixed; /* by value id: a prepare step computes it */
};

static void plan_node(struct planner *p, const struct node *node, bool is_helper);

static bool is_output(const struct graph *g, const struct value *value)
{
    for (int i = 0; i < g->outputs.count; i++) {
        if (g->outputs.items[i].value == value)
            return true;
    }
    return false;
}

static bool can_run_at_load(const struct planner *p, const struct launches *list)
{
    const struct launch *launch = list->steps[0].launch;
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        const struct value *value = parameter->value;
        if (!value || !shape_is_static(&value->shape) || is_output(p->gen.g, value))
            return false;
        const bool is_fixed =
            value->data || (value->id < p->is_fixed.count && p->is_fixed.items[value->id]);
        if (!parameter->is_written && !is_fixed)
            return false;
    }
    return list->count == 1 && expr_is_const(list->steps[0].items);
}

static void plan_helpers(struct planner *p)
{
    struct graph *g = p->gen.g;
    const int count = g->nodes.count;
    struct node **helpers =
        arena_copy(g->arena, g->nodes.items, (size_t)count * sizeof(struct node *));
    g->nodes.count = 0;
    for (int i = 0; i < count; i++)
        plan_node(p, helpers[i], true);
}

static void add_steps(struct planner *p, const struct node *node, struct launches *list)
{
    struct graph *g = p->gen.g;
    const bool is_fixed = can_run_at_load(p, list);
    for (int i = 0; i < list->count; i++) {
        list->steps[i].node = node;
        list_push(g->arena, is_fixed ? &p->plan->prepare : &p->plan->run, list->steps[i]);
    }
    while (p->is_fixed.count < g->values.count)
        list_push(g->arena, &p->is_fixed, false);
    for (int i = 0; i < node->stores.count; i++)
        p->is_fixed.items[node->stores.items[i].target->id] = is_fixed;
}

static void plan_node(struct planner *p, const struct node *original, bool is_helper)
{
    struct graph *g = p->gen.g;
    if (expr_is(node_extent(g, original, ~original->inner), 0))
        return;
    struct node *node = node_copy(g, original);
    struct launches list = write_launches(&p->gen, node, is_helper);
    plan_helpers(p);
    add_steps(p, node, &list);
}

/* A symbol with no upper bound is taken to be typical; the runtime checks what that implies. */
static const int64_t *find_largest_sizes(struct graph *g)
{
    int64_t *sizes =
        arena_copy(g->arena, graph_typical_sizes(g), (size_t)g->symbols.count * sizeof *sizes);
    for (int i = 0; i < g->symbols.count; i++) {
        if (g->symbols.items[i].size->max < SYMBOL_UNBOUNDED)
            sizes[i] = g->symbols.items[i].size->max;
    }
    return sizes;
}

struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced)
{
    struct planner p = {.gen = {g, target, find_largest_sizes(g), forced}};
    p.plan = arena_alloc(g->arena, sizeof *p.plan);
    p.plan->target = target;
    const struct graph before = *g;
    g->nodes.items = NULL;
    g->nodes.count = 0;
    for (int i = 0; i < before.nodes.count; i++)
        plan_node(&p, before.nodes.items[i], false);
    g->nodes = before.nodes;
    assign_buffers(g, p.plan);
    return p.plan;
}
