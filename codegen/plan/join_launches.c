/* Merges consecutive small kernels, whose launch costs more than their work. These are maps that
 * do not read one another, two matrix-vector products of which the first is tiny, two that share
 * their row, or a normalisation and the product that reads it. */
#include "codegen/plan/planner.h"

#include "codegen/templates/matvec/stream.h"
#include "codegen/templates/pointwise/pointwise.h"

#include <string.h>

enum {
    MOST_PARAMETERS = 40,
    MOST_VECTORS = 1 << 20,
    MOST_SCALARS = 1 << 14 /* a CPU's driver vectorises these only in a kernel of their own */
};

/* The last launch's step, unless more than room and checks have followed it; else NULL. */
static struct step *find_previous(const struct planner *p)
{
    for (int i = p->plan->run.count - 1; i >= 0; i--) {
        struct step *step = &p->plan->run.items[i];
        if (step->kind != STEP_RESERVE && step->kind != STEP_CHECK)
            return step->launch == p->previous.launch ? step : NULL;
    }
    return NULL;
}

static void remove_step(struct planner *p, struct step *step)
{
    const struct step *end = p->plan->run.items + --p->plan->run.count;
    memmove(step, step + 1, (size_t)(end - step) * sizeof *step);
}

static bool are_independent(struct planner *p, const struct launch *a, const struct launch *b)
{
    for (int i = 0; i < a->parameters.count; i++) {
        for (int j = 0; j < b->parameters.count; j++) {
            const struct parameter *x = &a->parameters.items[i];
            const struct parameter *y = &b->parameters.items[j];
            if (!x->value || !y->value || (!x->is_written && !y->is_written))
                continue;
            const bool fills_together = x->value == y->value && x->is_written && y->is_written;
            if (!fills_together && buffer_owner(p, x->value) == buffer_owner(p, y->value))
                return false;
        }
    }
    return true;
}

static bool is_small_map(const struct planner *p, const struct joinable *kernel)
{
    const struct variant *first = kernel->members;
    return first->problem->kind == &pointwise_template && first->problem->node->kind == NODE_MAP &&
           typical_size(p->gen.g, kernel->launch->items) <=
               (first->schedule.width > 1 ? MOST_VECTORS : MOST_SCALARS);
}

static bool join_maps(struct planner *p, struct joinable *next)
{
    struct joinable both = p->previous;
    if (!is_small_map(p, &both) || !is_small_map(p, next) || both.count == MOST_JOINED_MAPS ||
        both.launch->parameters.count + next->launch->parameters.count > MOST_PARAMETERS ||
        !are_independent(p, both.launch, next->launch))
        return false;
    both.members[both.count++] = next->members[0];
    both.launch = write_maps(both.members, both.count);
    *next = both;
    return true;
}

static bool has_one_use(struct planner *p, const struct value *value)
{
    const struct placement *place = placement_of(p, value);
    return place->readers == 1 && !place->is_output && !place->is_pinned;
}

static bool join_matvecs(struct planner *p, struct joinable *next)
{
    const struct variant *first = p->previous.members;
    const struct variant second = next->members[0];
    if (p->previous.count > 1 || first->problem->kind != &matvec_template ||
        second.problem->kind != &matvec_template || first->applies != second.applies)
        return false;
    if (!has_one_use(p, first->problem->node->stores.items[0].target))
        return false;
    const struct launch *both = write_matvec_pair(first->problem, second.problem);
    if (both)
        *next = (struct joinable){both, 2, .members = {*first, second}};
    return both;
}

static bool join_twins(struct planner *p, struct joinable *next)
{
    const struct joinable *last = &p->previous;
    const struct variant *first = last->members;
    const struct variant second = next->members[0];
    if (last->count > 1 || !are_twins(first, &second) ||
        (last->prologue && reads_prologue(p->gen.g, second.problem->contraction, last->prologue)))
        return false;
    const struct stream_extras extras = {last->prologue, second.problem};
    *next = (struct joinable){write_stream(first->problem, &first->schedule, extras), 2,
                              .members = {*first, second}};
    return true;
}

/* The normalisation keeps its own launch for the shapes at which another variant reads it. */
static void take_in_normalisation(struct planner *p, struct joinable *next, struct step *previous,
                                  struct step *step)
{
    struct graph *g = p->gen.g;
    const struct variant *product = next->members;
    const struct contraction *c = product->problem->contraction;
    expr row = c ? expr_as_load(c->a.element) : NULL;
    const struct node *norm = p->previous.members[0].problem->node;
    if (row && expr_is(p->previous.members[0].applies, 1))
        next->prologue = find_prologue(norm, !has_one_use(p, row->source), product);
    if (!next->prologue)
        return;
    node_inherit_origins(g, product->problem->node, norm);
    next->launch = write_stream(product->problem, &product->schedule,
                                (struct stream_extras){.prologue = next->prologue});
    const struct step alone = *step;
    step->launch = next->launch;
    join_substitutes(p, previous, &alone, step);
    restrict_launch(g, previous, expr_not(g, product->applies));
    if (expr_is(previous->items, 0))
        remove_step(p, previous);
}

void join_with_previous(struct planner *p, const struct variant *variant, struct step *step)
{
    struct graph *g = p->gen.g;
    struct joinable next = {step->launch, .count = 1};
    next.members[0] = *variant;
    struct step *previous = p->previous.launch ? find_previous(p) : NULL;
    if (previous && (join_maps(p, &next) || join_matvecs(p, &next) || join_twins(p, &next))) {
        node_inherit_origins(g, variant->problem->node, previous->node);
        const struct step alone = *step;
        *step =
            (struct step){.node = alone.node, .launch = next.launch, .items = next.launch->items};
        restrict_launch(g, step, variant->applies);
        join_substitutes(p, previous, &alone, step);
        remove_step(p, previous);
    } else if (previous) {
        take_in_normalisation(p, &next, previous, step);
    }
    p->previous = next;
}
