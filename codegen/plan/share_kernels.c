/* Layers often differ only in a scale, or in where their slice of a tensor starts. Their kernels
 * become one, which takes those numbers as arguments, so that a driver has less to compile. */
#include "codegen/plan/planner.h"

#include "base/names.h"
#include "codegen/source/literals.h"

enum {
    MOST_NEW_ARGUMENTS = 24
};

struct member {
    struct step *step;
    struct literal_list literals;
};

/* Launches with the same outline. */
struct family {
    LIST(struct member) members;
};

/* An offset is passed as its distance from the first member's, so neighbouring accesses share an
 * argument, and stay a constant distance apart. A float is passed as its bits. */
static int64_t argument_for(const struct family *f, int member, int literal)
{
    const struct literal *own = &f->members.items[member].literals.items[literal];
    const int32_t first = f->members.items[0].literals.items[literal].number;
    return own->number - (own->kind == LITERAL_OFFSET ? first : 0);
}

static bool varies(const struct family *f, int literal)
{
    for (int m = 1; m < f->members.count; m++)
        if (argument_for(f, m, literal) != argument_for(f, 0, literal))
            return true;
    return false;
}

static bool vary_together(const struct family *f, int a, int b)
{
    for (int m = 0; m < f->members.count; m++)
        if (argument_for(f, m, a) != argument_for(f, m, b))
            return false;
    return true;
}

/* Fills in each literal's argument, or -1 if it stays. Returns how many arguments that takes, and
 * for each of them its first literal; 0 if they are too many. */
static int assign_arguments(const struct family *f, int *argument_of, int *first_literals)
{
    int count = 0;
    for (int i = 0; i < f->members.items[0].literals.count; i++) {
        argument_of[i] = -1;
        if (!varies(f, i))
            continue;
        int argument = 0;
        while (argument < count && !vary_together(f, first_literals[argument], i))
            argument++;
        if (argument == MOST_NEW_ARGUMENTS)
            return 0;
        if (argument == count)
            first_literals[count++] = i;
        argument_of[i] = argument;
    }
    return count;
}

static void share_kernel(struct graph *g, struct arena *scratch, const struct family *f)
{
    const struct member *first = f->members.items;
    int *argument_of = arena_array(scratch, (size_t)first->literals.count, sizeof *argument_of);
    int first_literals[MOST_NEW_ARGUMENTS];
    const int count = assign_arguments(f, argument_of, first_literals);
    if (count == 0)
        return;
    const struct launch shared =
        replace_literals(g->arena, first->step->launch, &first->literals, argument_of, count);
    for (int m = 0; m < f->members.count; m++) {
        struct step *step = f->members.items[m].step;
        struct launch *launch = arena_copy(g->arena, step->launch, sizeof *launch);
        launch->definition = shared.definition;
        launch->parameter_text = shared.parameter_text;
        launch->body = shared.body;
        list_unshare(g->arena, &launch->parameters);
        for (int i = 0; i < count; i++) {
            expr number = expr_index(g, argument_for(f, m, first_literals[i]));
            list_push(g->arena, &launch->parameters, ((struct parameter){.number = number}));
        }
        step->launch = launch;
    }
}

struct sorter {
    struct arena *arena;
    struct names by_text; /* of `struct reading`, by the address of a launch's definition */
    struct names by_outline;
    LIST(struct family *) families;
};

/* Repeated launches have the very same text, which is read only once. */
struct reading {
    struct family *family;
    struct literal_list literals;
};

static struct family *family_with(struct sorter *s, const char *outline)
{
    struct family *family = names_find(&s->by_outline, outline);
    if (!family) {
        family = arena_alloc(s->arena, sizeof *family);
        names_set(s->arena, &s->by_outline, outline, family);
        list_push(s->arena, &s->families, family);
    }
    return family;
}

static void add_to_family(struct sorter *s, struct step *step)
{
    const uintptr_t text = (uintptr_t)step->launch->definition;
    bool is_new = false;
    struct reading *r = memo_lookup(s->arena, &s->by_text, &text, sizeof text, sizeof *r, &is_new);
    if (is_new)
        r->family = family_with(s, find_literals(s->arena, step->launch, &r->literals));
    list_push(s->arena, &r->family->members, ((struct member){step, r->literals}));
}

static void share_among(struct graph *g, const struct step_list *steps)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct sorter s = {.arena = &scratch};
    for (int i = 0; i < steps->count; i++)
        if (steps->items[i].kind == STEP_LAUNCH)
            add_to_family(&s, &steps->items[i]);
    for (int i = 0; i < s.families.count; i++)
        share_kernel(g, &scratch, s.families.items[i]);
    arena_free(&scratch);
}

void share_kernels(struct planner *p)
{
    share_among(p->gen.g, &p->plan->prepare);
    share_among(p->gen.g, &p->plan->run);
}
