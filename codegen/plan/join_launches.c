/* Small kernels that follow one another share a launch, which costs more than either of them:
 * maps that do not read one another, and two matrix-vector products of which the first is tiny. */
#include "codegen/plan/planner.h"

#include "codegen/templates/matvec/matvec.h"
#include "codegen/templates/simple/simple.h"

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
            return step->launch && step->launch == p->previous.launch ? step : NULL;
    }
    return NULL;
}

static bool are_independent(struct planner *p, const struct launch *a, const struct launch *b)
{
    for (int i = 0; i < a->parameters.count; i++) {
        for (int j = 0; j < b->parameters.count; j++) {
            const struct parameter *x = &a->parameters.items[i];
            const struct parameter *y = &b->parameters.items[j];
            if (!x->value || !y->value || (!x->is_written && !y->is_written))
                continue;
            const bool fills_together = x->value == y->value && x->is_written && y->is_written &&
                                        placement_of(p, x->value)->is_assembled;
            if (!fills_together && buffer_owner(p, x->value) == buffer_owner(p, y->value))
                return false;
        }
    }
    return true;
}

static bool is_small_map(const struct planner *p, const struct joinable *kernel)
{
    return kernel->map_count > 0 &&
           typical_size(p->gen.g, kernel->launch->items) <=
               (kernel->maps[0].schedule.width > 1 ? MOST_VECTORS : MOST_SCALARS);
}

static bool join_maps(struct planner *p, struct joinable *next)
{
    struct joinable both = p->previous;
    if (!is_small_map(p, &both) || !is_small_map(p, next) || both.map_count == MOST_JOINED_MAPS ||
        both.launch->parameters.count + next->launch->parameters.count > MOST_PARAMETERS ||
        !are_independent(p, both.launch, next->launch))
        return false;
    both.maps[both.map_count++] = next->maps[0];
    both.launch = write_maps(&p->gen, both.maps, both.map_count);
    *next = both;
    return true;
}

static bool join_matvecs(struct planner *p, struct joinable *next)
{
    const struct contraction *first = p->previous.matvec;
    if (!first || !next->matvec || p->previous.applies != next->applies)
        return false;
    const struct placement *hidden = placement_of(p, first->stores.items[0].target);
    if (hidden->readers != 1 || hidden->is_output || hidden->is_pinned)
        return false;
    const struct launch *both = write_matvec_pair(&p->gen, first, next->matvec);
    if (both)
        *next = (struct joinable){.launch = both, .applies = next->applies};
    return both;
}

void join_with_previous(struct planner *p, struct node *node, struct launches *list)
{
    struct graph *g = p->gen.g;
    struct step *previous = list->last.launch ? find_previous(p) : NULL;
    if (previous && (join_maps(p, &list->last) || join_matvecs(p, &list->last))) {
        node_inherit_origins(g, node, previous->node);
        const struct step *end = p->plan->run.items + --p->plan->run.count;
        memmove(previous, previous + 1, (size_t)(end - previous) * sizeof *previous);
        list->count--;
        add_launch(&p->gen, list, list->last.launch, list->last.applies);
    }
    p->previous = list->last;
}
