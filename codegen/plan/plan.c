/* Turns the lowered graph's nodes into steps. */
#include "codegen/plan/planner.h"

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
    struct graph *g = p->gen.g;
    struct placement *place = placement_of(p, value);
    if (place->has_room)
        return;
    expr bytes = value_bytes(g, value);
    if (node && node->batch)
        bytes = expr_select(g, node->runs, bytes, expr_index(g, 0));
    add_run_step(p, (struct step){.kind = kind, .node = node, .number = bytes, .target = value});
    place->has_room = true;
}

void make_room_for_results(struct planner *p, const struct step *step)
{
    for (int i = 0; i < step->launch->parameters.count; i++) {
        if (step->launch->parameters.items[i].is_written)
            make_room(p, STEP_RESERVE, step->node, step->launch->parameters.items[i].value);
    }
}

/* A product of sizes that have no range is the usual case, and only a run can decide it. */
expr fits_in_int(struct graph *g, expr bound)
{
    expr limit = expr_index(g, INT32_MAX);
    return bound->max == INT64_MAX ? expr_undecided_less_equal(g, bound, limit)
                                   : expr_less_equal(g, bound, limit);
}

static bool is_new(struct expr_map *seen, expr e)
{
    const bool was_seen = expr_map_get(seen, e);
    expr_map_put(seen, e, 1);
    return !was_seen;
}

/* A bound that the inputs' shapes decide, and that every run needs, is checked before the run. */
static void check_index_bounds(struct planner *p, const struct step *step, expr matters)
{
    struct graph *g = p->gen.g;
    expr holds = expr_bool(g, true);
    for (int i = 0; i < step->launch->must_fit_int.count; i++) {
        expr bound = expr_select(g, matters, step->launch->must_fit_int.items[i], expr_index(g, 0));
        if (bound->moment > 0 || p->depth > 0) {
            holds = expr_and(g, holds, fits_in_int(g, bound));
        } else if (is_new(&p->index_bounds, bound)) {
            expr fits = fits_in_int(g, bound);
            if (is_new(&p->index_bounds, fits))
                list_push(g->arena, &p->plan->indices_fit, fits);
        }
    }
    if (!expr_is(holds, 1))
        add_run_step(p, (struct step){.kind = STEP_CHECK,
                                      .node = step->node,
                                      .number = holds,
                                      .message = "a tensor is too large for 32-bit indices"});
}

static void add_launches(struct planner *p, const struct node *node, struct step_list steps)
{
    struct graph *g = p->gen.g;
    for (int i = 0; i < steps.count; i++) {
        struct step *step = &steps.items[i];
        if (node->runs)
            restrict_launch(g, step, node->runs);
        check_index_bounds(p, step,
                           step->is_for_batches ? expr_less(g, expr_index(g, 0), step->items)
                                                : expr_bool(g, true));
        make_room_for_results(p, step);
        add_run_step(p, *step);
    }
}

static void write_launches(const struct variant *variant, const struct node *summary,
                           struct step_list *steps)
{
    const int first = steps->count;
    write_variant(variant, steps);
    for (int i = first; i < steps->count; i++)
        steps->items[i].node = summary;
    if (steps->count == first + 1)
        steps->items[first].variant = variant;
}

/* False if they have moved to load time. */
static bool plan_kernels(struct planner *p, struct lowered_node *n)
{
    struct graph *g = p->gen.g;
    const struct node *node = n->problem.node;
    const int node_count = g->nodes.count;
    if (n->variants.list.count == 0)
        choose_kernels(&n->problem, expr_bool(g, true), &n->variants);
    struct step_list steps = {0};
    const struct variant *variant = NULL;
    const struct node *summary =
        n->problem.attention ? attention_summary(g, n->problem.attention) : node;
    for (int i = 0; i < n->variants.list.count; i++) {
        variant = &n->variants.list.items[i];
        if (!p->is_trial || typical_size(g, variant->applies))
            write_launches(variant, summary, &steps);
    }
    /* Only lowering may add nodes: nothing would run these. */
    ensure(g->arena, g->nodes.count == node_count);
    if (steps.count == 0)
        return true;
    /* Weights that only larger batches need would cost every user time and memory at load. */
    if (steps.count == 1 && !is_ordered(node) && !node->batch &&
        move_to_load_time(p, steps.items, n->is_helper))
        return false;
    if (!p->is_trial && !n->is_helper && !node->runs && !n->problem.attention)
        join_with_previous(p, variant, &steps.items[steps.count - 1]);
    add_launches(p, node, steps);
    return true;
}

static void plan_node(struct planner *p, struct lowered_node *n)
{
    struct node *node = n->problem.node;
    if (node_is_control(node)) {
        plan_control(p, node);
        return;
    }
    if (is_absorbed(n)) {
        const struct value_list sources = node_sources(p->gen.g, node);
        for (int i = 0; i < sources.count; i++)
            placement_of(p, sources.items[i])->is_read_late = true;
        return;
    }
    if (!fit_into_states(p, &n->problem) || !fit_into_regions(p, node))
        return;
    if (!expr_is(node_extent(p->gen.g, node, ~node->inner), 0) && !plan_kernels(p, n))
        return;
    /* An empty tensor's life starts here too: it may be one that a loop appends to. */
    for (int i = 0; i < node->stores.count; i++)
        make_room(p, STEP_RESERVE, node, node->stores.items[i].target);
}

void plan_last_node(struct planner *p)
{
    struct graph *g = p->gen.g;
    struct lowered_node n = {{p->gen, .node = g->nodes.items[g->nodes.count - 1]},
                             .is_helper = true};
    plan_node(p, &n);
}

static void survey_tensors(struct planner *p)
{
    struct graph *g = p->gen.g;
    for (int i = 0; i < g->outputs.count; i++)
        placement_of(p, g->outputs.items[i].value)->is_output = true;
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        const struct value_list sources = node_sources(g, node);
        for (int j = 0; j < sources.count; j++)
            placement_of(p, sources.items[j])->readers++;
        /* If several nodes fill a tensor, none of them can move to load time. */
        for (int j = 0; j < node->stores.count; j++) {
            const struct value *target = node->stores.items[j].target;
            placement_of(p, target)->is_pinned |= target->producer != node;
        }
    }
}

struct plan *make_plan(const struct graph *original, const struct plan_request *request,
                       struct error *err)
{
    struct lowering lowered;
    if (!lower_graph(original, request, &lowered, err))
        return NULL;
    struct graph *g = lowered.gen.g;
    struct planner p = {.gen = lowered.gen,
                        .plan = arena_alloc(g->arena, sizeof *p.plan),
                        .is_trial = request->is_trial,
                        .has_substitutes = request->has_substitutes,
                        .packings = {.arena = g->arena},
                        .index_bounds = {.arena = g->arena}};
    *p.plan = (struct plan){g, request->target, .has_pieces = request->piece_bytes > 0};
    survey_tensors(&p);
    survey_controls(&p);
    survey_appends(&p);
    for (int i = 0; i < lowered.nodes.count; i++)
        plan_node(&p, lowered.nodes.items[i]);
    if (!request->is_trial && !request->forced) {
        share_kernels(&p);
        run_loops_on_device(&p);
        chain_launches(&p);
    }
    if (p.has_substitutes)
        add_substitutes(&p);
    assign_buffers(&p);
    return p.plan;
}
