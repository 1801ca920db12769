#include "codegen/steps.h"

#include "codegen/kernels/kernels.h"

static void append(struct sequence *s, struct step step)
{
    list_push(s->gen->g->arena, &s->steps, step);
}

void sequence_launch(struct sequence *s, const struct launch *launch, expr applies)
{
    struct graph *g = s->gen->g;
    expr items = applies ? expr_select(g, applies, launch->items, expr_index(g, 0)) : launch->items;
    append(s, (struct step){.launch = launch, .items = items});
}

expr sequence_variable(struct sequence *s, const char *name, expr first, int64_t min, int64_t max)
{
    expr variable = graph_add_symbol(s->gen->g, name, min, min, max);
    s->gen->largest_sizes = find_largest_sizes(s->gen->g);
    sequence_set(s, variable, first);
    return variable;
}

void sequence_set(struct sequence *s, expr variable, expr number)
{
    append(s, (struct step){.kind = STEP_SET, .variable = variable, .number = number});
}

void sequence_while(struct sequence *s, expr condition)
{
    append(s, (struct step){.kind = STEP_WHILE, .number = condition});
}

void sequence_end(struct sequence *s)
{
    append(s, (struct step){.kind = STEP_END});
}

void sequence_move(struct sequence *s, const struct value *target, const struct value *source)
{
    append(s, (struct step){.kind = STEP_MOVE, .source = source, .target = target});
}

/* A symbol with no upper bound is taken to be typical; the runtime checks what that implies. */
const int64_t *find_largest_sizes(struct graph *g)
{
    int64_t *sizes =
        arena_copy(g->arena, graph_typical_sizes(g), (size_t)g->symbols.count * sizeof *sizes);
    for (int i = 0; i < g->symbols.count; i++) {
        if (g->symbols.items[i].size->max < SYMBOL_UNBOUNDED)
            sizes[i] = g->symbols.items[i].size->max;
    }
    return sizes;
}
