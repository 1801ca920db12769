/* A driver may allow a kernel fewer work-items or less local memory than its device has, and says
 * so only once it has built it. So a launch whose work-items cooperate gets substitutes, which the
 * runtime builds only then. The same template writes them for a smaller target, from the same view
 * of the node, so they read the operands as this plan has packed them. */
#include "codegen/plan/planner.h"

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
    if (p->kind->choose) {
        *s = p->kind->choose(p);
    } else if (p->kind->choose_variants) {
        p->kind->choose_variants(p, &variants);
        if (variants.list.count > 0)
            *s = variants.list.items[0].schedule;
    }
    return !p->kind->fits || (s->kind[0] && p->kind->fits(p, s));
}

void write_substitutes(const struct variant *variant, struct step *step)
{
    struct graph *g = variant->problem->gen.g;
    struct problem smaller = *variant->problem;
    smaller.gen.target = target_below(step->launch->group_size);
    smaller.forced = NULL;
    struct variant substitute = {&smaller, .applies = expr_bool(g, true)};
    if (step->launch->any_group_size || !smaller.gen.target ||
        !choose_one(&smaller, &substitute.schedule))
        return;
    struct step_list steps = {0};
    write_variant(&substitute, &steps);
    for (int i = 0; i < steps.count; i++)
        steps.items[i].node = step->node;
    step->substitutes = steps.items;
    step->substitute_count = steps.count;
}

static void append_smallest(struct arena *arena, const struct step *step, struct step_list *list)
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
    append_smallest(p->gen.g->arena, first, &steps);
    append_smallest(p->gen.g->arena, second, &steps);
    joined->substitutes = steps.items;
    joined->substitute_count = steps.count;
}

static void place_in(struct planner *p, struct step_list *list)
{
    const struct step_list steps = *list;
    *list = (struct step_list){0};
    for (int i = 0; i < steps.count; i++) {
        const struct step *step = &steps.items[i];
        for (int j = 0; list == &p->plan->run && j < step->substitute_count; j++)
            make_room_for_results(p, &step->substitutes[j]);
        list_push(p->gen.g->arena, list, *step);
        for (int j = 0; j < step->substitute_count; j++) {
            list_push(p->gen.g->arena, list, step->substitutes[j]);
            list->items[list->count - 1].is_substitute = true;
        }
    }
}

void place_substitutes(struct planner *p)
{
    place_in(p, &p->plan->prepare);
    place_in(p, &p->plan->run);
}
