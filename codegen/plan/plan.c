/* Puts the nodes' steps in order, each after its helpers. */
#include "codegen/plan/planner.h"

#include "codegen/lower/long_rows.h"
#include "codegen/templates/attention/attention.h"
#include "codegen/templates/dispatch.h"
#include "codegen/templates/ordered/ordered.h"

static void plan_node(struct planner *p, const struct node *original, bool is_helper);

struct placement *placement_of(struct planner *p, const struct value *value)
{
    struct arena *arena = p->gen.g->arena;
    while (!p->placements.items || p->placements.count <= value->id)
        list_push(arena, &p->placements, NULL);
    if (!p->placements.items[value->id])
        p->placements.items[value->id] = arena_alloc(arena, sizeof(struct placement));
    return p->placements.items[value->id];
}

const struct value *buffer_owner(struct planner *p, const struct value *value)
{
    const struct value *owner = value;
    while (placement_of(p, owner)->alias)
        owner = placement_of(p, owner)->alias;
    while (value != owner) {
        struct placement *place = placement_of(p, value);
        value = place->alias;
        place->alias = owner;
    }
    return owner;
}

void share_buffer(struct planner *p, const struct value *a, const struct value *b)
{
    a = buffer_owner(p, a);
    b = buffer_owner(p, b);
    if (a != b && placement_of(p, b)->is_output)
        placement_of(p, a)->alias = b;
    else if (a != b)
        placement_of(p, b)->alias = a;
}

void add_run_step(struct planner *p, struct step step)
{
    list_push(p->gen.g->arena, &p->plan->run, step);
}

void make_room(struct planner *p, enum step_kind kind, const struct node *node,
               const struct value *value)
{
    struct placement *place = placement_of(p, value);
    if (!place->has_room)
        add_run_step(p, (struct step){.kind = kind,
                                      .node = node,
                                      .number = value_bytes(p->gen.g, value),
                                      .target = value});
    place->has_room = true;
}

/* A bound that the inputs' shapes decide, and that every run needs, is checked before the run. */
static void check_index_bounds(struct planner *p, const struct step *step)
{
    struct graph *g = p->gen.g;
    expr holds = expr_bool(g, true);
    for (int i = 0; i < step->launch->must_fit_int.count; i++) {
        expr bound = step->launch->must_fit_int.items[i];
        expr fits = expr_less_equal(g, bound, expr_index(g, INT32_MAX));
        if (bound->moment > 0 || p->depth > 0) {
            holds = expr_and(g, holds, fits);
        } else if (!expr_map_get(&p->index_bounds, fits)) {
            expr_map_put(&p->index_bounds, fits, 1);
            list_push(g->arena, &p->plan->indices_fit, fits);
        }
    }
    if (!expr_is(holds, 1))
        add_run_step(p, (struct step){.kind = STEP_CHECK,
                                      .node = step->node,
                                      .number = holds,
                                      .message = "a tensor is too large for 32-bit indices"});
}

static void add_launches(struct planner *p, const struct node *node, struct step *steps, int count)
{
    for (int i = 0; i < count; i++) {
        const struct launch *launch = steps[i].launch;
        steps[i].node = node;
        check_index_bounds(p, &steps[i]);
        for (int j = 0; j < launch->parameters.count; j++) {
            if (launch->parameters.items[j].is_written)
                make_room(p, STEP_RESERVE, node, launch->parameters.items[j].value);
        }
        add_run_step(p, steps[i]);
    }
}

void plan_helpers(struct planner *p)
{
    struct graph *g = p->gen.g;
    const int count = g->nodes.count;
    struct node **helpers =
        arena_copy(g->arena, g->nodes.items, (size_t)count * sizeof(struct node *));
    g->nodes.count = 0;
    for (int i = 0; i < count; i++)
        plan_node(p, helpers[i], true);
}

static void survey_attentions(struct planner *p)
{
    const struct attention_list found = find_attentions(p->gen.g);
    for (int i = 0; i < found.count; i++) {
        const struct attention *a = &found.items[i];
        const struct node *const nodes[] = {a->products, a->softmax, a->mixture};
        if (!template_for_attention(p->gen.g, p->gen.target, a))
            continue;
        for (int j = 0; j < COUNT_OF(nodes); j++)
            placement_of(p, nodes[j]->stores.items[0].target)->attention = a;
    }
}

/* The fused attention that a kernel's node is a part of, or NULL. */
static const struct attention *attention_of(struct planner *p, const struct node *node)
{
    return placement_of(p, node->stores.items[0].target)->attention;
}

static void restrict_from(struct planner *p, int first, expr applies)
{
    for (int i = first; i < p->plan->run.count; i++)
        restrict_launches(p->gen.g, &p->plan->run.items[i], 1, applies);
}

/* False if they have moved to load time. */
static bool plan_kernels(struct planner *p, struct node *node, bool is_helper)
{
    if (expr_is(node_extent(p->gen.g, node, ~node->inner), 0))
        return true;
    if (is_ordered(node)) {
        struct step_list steps = {0};
        write_ordered(&p->gen, node, expr_bool(p->gen.g, true), &steps);
        add_launches(p, node, steps.items, steps.count);
        return true;
    }
    const struct attention *attention = attention_of(p, node);
    struct launches list = attention ? write_attention(&p->gen, attention, node)
                                     : write_launches(&p->gen, node, is_helper);
    if (p->gen.is_tuned)
        p->gen.forced = NULL; /* it is not for the helpers */
    const int first_helper = p->plan->run.count;
    plan_helpers(p);
    if (list.needs_helpers)
        restrict_from(p, first_helper, list.needs_helpers);
    list.steps[0].node = node;
    if (list.count == 1 && move_to_load_time(p, &list.steps[0], is_helper))
        return false;
    if (p->joins && !is_helper)
        join_with_previous(p, node, &list);
    add_launches(p, node, list.steps, list.count);
    return true;
}

/* The same, but in chunks at the sizes where the node's loops would be too long for the target. */
static bool plan_with_short_loops(struct planner *p, struct node *node, bool is_helper)
{
    struct graph *g = p->gen.g;
    if (is_helper || is_ordered(node) || attention_of(p, node))
        return plan_kernels(p, node, is_helper);
    expr overruns = overruns_loops(g, p->gen.target, node);
    struct node *chunked = expr_is(overruns, 0) ? NULL : node_copy(g, node);
    if (!chunked || !split_rows(g, chunked, overruns))
        return plan_kernels(p, node, false);
    if (expr_is(overruns, 1))
        return plan_kernels(p, chunked, false);
    const int first_chunked = p->plan->run.count;
    plan_kernels(p, chunked, true);
    restrict_from(p, first_chunked, overruns);
    const int first_whole = p->plan->run.count;
    plan_kernels(p, node, false);
    restrict_from(p, first_whole, expr_not(g, overruns));
    return true;
}

static void plan_node(struct planner *p, const struct node *original, bool is_helper)
{
    if (node_is_control(original)) {
        plan_control(p, original);
        return;
    }
    const struct attention *attention = attention_of(p, original);
    if (attention && original != attention->mixture)
        return;
    const struct value *result = original->stores.items[0].target;
    const struct placement *place = placement_of(p, result);
    if (place->is_assembled && original == result->producer) {
        for (int i = 0; i < place->pieces.count; i++)
            plan_node(p, place->pieces.items[i], false);
        return;
    }
    struct node *node = node_copy(p->gen.g, original);
    store_into_concats(p, node);
    if (!fit_into_states(p, node) || !fit_into_regions(p, node) ||
        !plan_with_short_loops(p, node, is_helper))
        return;
    /* An empty tensor's life starts here too: it may be one that a loop appends to. */
    for (int i = 0; i < node->stores.count; i++)
        make_room(p, STEP_RESERVE, node, node->stores.items[i].target);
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

static const int *find_owners(struct planner *p)
{
    struct graph *g = p->gen.g;
    int *owners = arena_array(g->arena, (size_t)g->values.count, sizeof *owners);
    for (int i = 0; i < g->values.count; i++) {
        const bool is_placed = i < p->placements.count && p->placements.items[i];
        owners[i] = is_placed ? buffer_owner(p, g->values.items[i])->id : i;
    }
    return owners;
}

static struct plan *make_plan(struct graph *g, const struct target *target,
                              const struct schedule *forced, const struct schedule *const *tuned,
                              bool joins)
{
    struct planner p = {.gen = {g, target, find_largest_sizes(g), forced, tuned != NULL},
                        .plan = arena_alloc(g->arena, sizeof *p.plan),
                        .joins = joins,
                        .packings = {.arena = g->arena},
                        .index_bounds = {.arena = g->arena}};
    p.plan->target = target;
    for (int i = 0; i < g->outputs.count; i++)
        placement_of(&p, g->outputs.items[i].value)->is_output = true;
    survey_controls(&p, g->nodes.items, g->nodes.count);
    survey_attentions(&p);
    survey_appends(&p);
    if (joins)
        survey_concats(&p, g->nodes.items, g->nodes.count);
    const struct graph before = *g;
    g->nodes.items = NULL;
    g->nodes.count = 0;
    g->nodes.capacity = 0;
    for (int i = 0; i < before.nodes.count; i++) {
        p.gen.forced = tuned ? tuned[i] : forced;
        plan_node(&p, before.nodes.items[i], false);
    }
    g->nodes = before.nodes;
    if (joins && !forced)
        chain_launches(&p);
    assign_buffers(g, p.plan, find_owners(&p));
    return p.plan;
}

struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced)
{
    return make_plan(g, target, forced, NULL, true);
}

struct plan *plan_with_schedules(struct graph *g, const struct target *target,
                                 const struct schedule *const *schedules)
{
    return make_plan(g, target, NULL, schedules, true);
}

struct plan *plan_nodes_apart(struct graph *g, const struct target *target,
                              const struct schedule *const *schedules)
{
    return make_plan(g, target, NULL, schedules, false);
}
