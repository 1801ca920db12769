/* At batch 1 a kernel often takes less time than the host needs to launch it. Where a target can,
 * neighbouring short launches become one, whose groups wait for those before them. */
#include "codegen/plan/planner.h"

#include "codegen/units/unit.h"

#include <string.h>

enum {
    SHORTEST_CHAIN = 4
};

/* Consecutive steps: launches, and the room that they need. */
struct stretch {
    const struct step *steps;
    int step_count;
    int count; /* of the launches that run at the typical sizes */
    struct step members[LONGEST_CHAIN];
};

/* The first and last steps that use a buffer's tensors, and the chain's own tensor in its place. */
struct usage {
    const struct step *first;
    const struct step *last;
    const struct value *twin;
};

static bool is_typical(struct graph *g, const struct step *step)
{
    return step->kind == STEP_LAUNCH && typical_size(g, step->items) > 0;
}

/* Ending where the first kernel comes round again gives equal layers equal chains. */
static bool starts_afresh(const struct stretch *s, const struct step *step)
{
    return s->count == LONGEST_CHAIN ||
           (s->count > SHORTEST_CHAIN &&
            strcmp(s->members[0].launch->definition, step->launch->definition) == 0);
}

static bool try_to_join(struct planner *p, struct stretch *s, const struct step *step)
{
    struct graph *g = p->gen.g;
    const struct matrix_costs *fit = p->gen.target->gpu->matrix;
    const double points = (double)typical_size(g, node_extent(g, step->node, UINT64_MAX));
    const double most_points =
        step->launch->tile_bytes > 0 ? fit->chained_matrix_points : fit->chained_points;
    if (starts_afresh(s, step) || (points > most_points && !step->launch->is_one_wave))
        return false;
    s->members[s->count] = *step;
    const struct chaining *chaining = p->gen.target->matrix_unit->chaining;
    const bool fits = typical_size(g, chaining->fits(g, p->gen.target, s->members, s->count + 1));
    s->count += fits;
    return fits;
}

static struct stretch find_stretch(struct planner *p, const struct step *steps, int limit)
{
    struct stretch s = {.steps = steps};
    for (int i = 0; i < limit; i++) {
        if (steps[i].kind != STEP_LAUNCH && steps[i].kind != STEP_RESERVE)
            break;
        if (!is_typical(p->gen.g, &steps[i]))
            continue;
        if (!try_to_join(p, &s, &steps[i]))
            break;
        s.step_count = i + 1;
    }
    return s;
}

/* The chain serves the sizes that leave its members short, and the other variants idle. */
static expr find_condition(struct planner *p, const struct stretch *s)
{
    struct graph *g = p->gen.g;
    expr holds = p->gen.target->matrix_unit->chaining->fits(g, p->gen.target, s->members, s->count);
    for (int i = 0; i < s->step_count; i++) {
        if (s->steps[i].kind == STEP_LAUNCH && !is_typical(g, &s->steps[i]))
            holds = expr_and(g, holds, expr_less_equal(g, s->steps[i].items, expr_index(g, 0)));
    }
    return holds;
}

/* Tensors that share a buffer must be one parameter, or the compiler would reorder their uses. */
static const struct launch *with_owners(struct planner *p, const struct usage *usages,
                                        const struct launch *original)
{
    struct arena *arena = p->gen.g->arena;
    struct launch *launch = arena_copy(arena, original, sizeof *original);
    const size_t count = (size_t)launch->parameters.count;
    launch->parameters.items =
        arena_copy(arena, launch->parameters.items, count * sizeof(struct parameter));
    for (size_t i = 0; i < count; i++) {
        struct parameter *parameter = &launch->parameters.items[i];
        const struct value *owner = parameter->value ? buffer_owner(p, parameter->value) : NULL;
        parameter->value = owner && usages[owner->id].twin ? usages[owner->id].twin : owner;
    }
    return launch;
}

static struct step make_chain(struct planner *p, const struct usage *usages,
                              const struct stretch *s)
{
    struct graph *g = p->gen.g;
    struct step *members = arena_copy(g->arena, s->members, (size_t)s->count * sizeof *members);
    struct step aliased[LONGEST_CHAIN];
    struct node *origins = node_create(g, NODE_MAP);
    for (int i = 0; i < s->count; i++) {
        node_inherit_origins(g, origins, members[i].node);
        aliased[i] = members[i];
        aliased[i].launch = with_owners(p, usages, members[i].launch);
    }
    const struct launch *launch = p->gen.target->matrix_unit->chaining->write(g, aliased, s->count);
    return (struct step){.node = origins,
                         .launch = launch,
                         .items = launch->items,
                         .members = members,
                         .member_count = s->count};
}

static void add_launch_if(struct planner *p, struct step step, expr holds)
{
    step.items = expr_select(p->gen.g, holds, step.items, expr_index(p->gen.g, 0));
    if (!expr_is(holds, 0))
        add_run_step(p, step);
}

/* All of a chain's tensors live at once. So that the separate launches can still reuse buffers at
 * large sizes, it has twins of those that no other step uses. */
static void reserve_for_chain(struct planner *p, struct usage *usages, const struct stretch *s,
                              struct step reserve, expr holds)
{
    struct graph *g = p->gen.g;
    const struct value *owner = buffer_owner(p, reserve.target);
    struct usage *usage = &usages[owner->id];
    if (!usage->twin && !expr_is(holds, 1) && !placement_of(p, owner)->is_output &&
        usage->first >= s->steps && usage->last < s->steps + s->step_count)
        usage->twin = graph_add_value(g, owner->type, &owner->shape);
    if (usage->twin) {
        reserve.target = usage->twin;
        reserve.number = expr_select(g, holds, reserve.number, expr_index(g, 0));
    }
    add_run_step(p, reserve);
}

static void add_chained(struct planner *p, struct usage *usages, const struct stretch *s)
{
    expr holds = find_condition(p, s);
    for (int i = 0; i < s->step_count; i++) {
        if (s->steps[i].kind == STEP_RESERVE)
            reserve_for_chain(p, usages, s, s->steps[i], holds);
    }
    add_launch_if(p, make_chain(p, usages, s), holds);
    for (const struct step *step = s->steps; step < s->steps + s->step_count; step++) {
        if (step->kind == STEP_LAUNCH)
            add_launch_if(p, *step, expr_not(p->gen.g, holds));
        else if (usages[buffer_owner(p, step->target)->id].twin)
            add_run_step(p, *step);
    }
}

/* By the id of each buffer's owner. */
static struct usage *find_usages(struct planner *p, const struct step_list *steps)
{
    struct graph *g = p->gen.g;
    struct usage *usages = arena_array(g->arena, (size_t)g->values.count, sizeof *usages);
    for (int i = 0; i < steps->count; i++) {
        struct tensor_uses uses = {&steps->items[i], 0};
        for (const struct value *value = next_tensor(&uses); value; value = next_tensor(&uses)) {
            struct usage *usage = &usages[buffer_owner(p, value)->id];
            usage->first = usage->first ? usage->first : uses.step;
            usage->last = uses.step;
        }
    }
    return usages;
}

void chain_launches(struct planner *p)
{
    const struct matrix_unit *unit = p->gen.target->matrix_unit;
    if (!unit || !unit->chaining)
        return;
    const struct step_list steps = p->plan->run;
    struct usage *usages = find_usages(p, &steps);
    p->plan->run = (struct step_list){0};
    for (int i = 0; i < steps.count;) {
        const struct stretch s = find_stretch(p, steps.items + i, steps.count - i);
        if (s.count >= SHORTEST_CHAIN) {
            add_chained(p, usages, &s);
            i += s.step_count;
        } else {
            add_run_step(p, steps.items[i++]);
        }
    }
}
