/* A driver may allow a kernel fewer work-items or less local memory than its device has, and says
 * so only once it has built it. So a launch whose work-items cooperate gets substitutes, which the
 * runtime builds only then. The same template writes them for a smaller target, from the same view
 * of the node, so they read the operands as this plan has packed them. They are written last,
 * because a kernel's text follows the order in which its expressions were first made. */
#include "codegen/plan/planner.h"

#include "codegen/templates/batches.h"

static const struct target *target_below(int group_size)
{
    for (int i = 0; i < SUBSTITUTE_TARGETS; i++) {
        if (substitute_targets[i].group_size < group_size)
            return &substitute_targets[i];
    }
    return NULL;
}

/* Of several for dynamic shapes, the first is the best on average. */
static bool choose_one(const struct problem *p, struct schedule *s)
{
    struct variants variants = {0};
    const int64_t last_batch = suppose_batch(p->gen.g, p->batch);
    if (p->kind->choose) {
        *s = p->kind->choose(p);
    } else if (p->kind->choose_variants) {
        p->kind->choose_variants(p, &variants);
        if (variants.list.count > 0)
            *s = variants.list.items[0].schedule;
    }
    const bool fits = !p->kind->fits || (s->kind[0] && p->kind->fits(p, s));
    suppose_batch(p->gen.g, last_batch);
    return fits;
}

/* Appends nothing if the launch has no smaller form. */
static bool write_smaller(const struct step *step, struct step_list *out)
{
    const struct target *target = target_below(step->launch->group_size);
    if (!step->variant || step->launch->any_group_size || !target)
        return false;
    struct problem smaller = *step->variant->problem;
    smaller.gen.target = target;
    smaller.forced = NULL;
    struct variant substitute = {&smaller, .applies = expr_bool(smaller.gen.g, true)};
    if (!choose_one(&smaller, &substitute.schedule))
        return false;
    const int first = out->count;
    write_variant(&substitute, out);
    for (int i = first; i < out->count; i++)
        out->items[i].node = step->node;
    return true;
}

static struct step_list write_substitutes(struct graph *g, const struct step *step)
{
    const int node_count = g->nodes.count;
    struct step_list steps = {0};
    if (step->launch && step->substitute_count == 0)
        write_smaller(step, &steps);
    for (int i = 0; i < step->substitute_count; i++) {
        if (!write_smaller(&step->substitutes[i], &steps))
            list_push(g->arena, &steps, step->substitutes[i]);
    }
    ensure(g->arena, g->nodes.count == node_count); /* nothing would run a new one */
    return steps;
}

static void append_parts(struct arena *arena, const struct step *step, struct step_list *list)
{
    if (step->substitute_count == 0)
        list_push(arena, list, *step);
    for (int i = 0; i < step->substitute_count; i++)
        list_push(arena, list, step->substitutes[i]);
}

void join_substitutes(struct planner *p, const struct step *first, const struct step *second,
                      struct step *joined)
{
    struct step_list steps = {0};
    if (!p->has_substitutes || joined->launch->any_group_size)
        return;
    append_parts(p->gen.g->arena, first, &steps);
    append_parts(p->gen.g->arena, second, &steps);
    joined->substitutes = steps.items;
    joined->substitute_count = steps.count;
}

/* A check would cost every run. The runtime refuses a negative grid, but only if it launches it. */
static void refuse_large_indices(struct graph *g, struct step *step)
{
    expr holds = expr_bool(g, true);
    for (int i = 0; i < step->launch->must_fit_int.count; i++)
        holds = expr_and(g, holds, fits_in_int(g, step->launch->must_fit_int.items[i]));
    step->items = expr_select(g, holds, step->items, expr_index(g, -1));
}

static void add_to_list(struct planner *p, struct step_list *list)
{
    struct graph *g = p->gen.g;
    const struct step_list steps = *list;
    *list = (struct step_list){0};
    for (int i = 0; i < steps.count; i++) {
        struct step step = steps.items[i];
        const struct step_list substitutes = write_substitutes(g, &step);
        step.substitutes = substitutes.items;
        step.substitute_count = substitutes.count;
        /* A loop's kernel has no results but its members', which have their room. */
        for (int j = 0; list == &p->plan->run && !step.members && j < substitutes.count; j++)
            make_room_for_results(p, &substitutes.items[j]);
        list_push(g->arena, list, step);
        for (int j = 0; j < substitutes.count; j++) {
            substitutes.items[j].is_substitute = true;
            refuse_large_indices(g, &substitutes.items[j]);
            list_push(g->arena, list, substitutes.items[j]);
        }
    }
}

void add_substitutes(struct planner *p)
{
    add_to_list(p, &p->plan->prepare);
    add_to_list(p, &p->plan->run);
}
