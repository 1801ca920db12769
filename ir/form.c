#include "ir/form.h"

#include <string.h>

struct form_list only_form(struct graph *g)
{
    struct form_list forms = {0};
    list_push(g->arena, &forms, ((struct form){.name = "", .graph = g}));
    return forms;
}

const struct form *find_form(const struct form_list *forms, const char *name)
{
    for (int i = 0; i < forms->count; i++)
        if (strcmp(forms->items[i].name, name) == 0)
            return &forms->items[i];
    return NULL;
}

struct graph *first_graph(const struct form_list *forms)
{
    for (int i = 0; i < forms->count; i++)
        if (forms->items[i].graph)
            return forms->items[i].graph;
    return NULL;
}

static bool accept_same_sizes(const struct graph *a, expr ours, const struct graph *b, expr theirs)
{
    if (ours->op != OP_SYMBOL || theirs->op != OP_SYMBOL)
        return expr_is_const(ours) && expr_is_const(theirs) && ours->min == theirs->min;
    const struct symbol *x = &a->symbols.items[ours->number];
    const struct symbol *y = &b->symbols.items[theirs->number];
    return x->min == y->min && x->max == y->max;
}

static bool accept_same_input(const struct graph *a, const struct graph *b, int input)
{
    const struct shape *ours = &a->inputs.items[input].shape;
    const struct shape *theirs = &b->inputs.items[input].shape;
    bool ok = ours->rank == theirs->rank;
    for (int d = 0; ok && d < ours->rank; d++)
        ok = accept_same_sizes(a, ours->dims[d], b, theirs->dims[d]);
    return ok;
}

bool have_same_interface(const struct graph *a, const struct graph *b)
{
    bool ok = true;
    for (int i = 0; i < KEY_WORDS; i++)
        ok &= !a->key[i] == !b->key[i];
    for (int i = 0; i < a->inputs.count; i++)
        ok &= accept_same_input(a, b, i);
    for (int i = 0; i < a->outputs.count; i++)
        ok &= a->outputs.items[i].shape.rank == b->outputs.items[i].shape.rank;
    return ok;
}

bool check_same_states(const struct graph *first, const struct graph *g, struct error *err)
{
    for (int i = 0; i < g->states.count; i++) {
        const struct state *ours = &g->states.items[i];
        const struct state *theirs = &first->states.items[i];
        if (ours->appends != theirs->appends || ours->axis != theirs->axis ||
            state_input(g, i)->shape.rank != state_input(first, i)->shape.rank)
            return error_set(err,
                             "state '%s' would grow in another way; compile the model for such "
                             "inputs with `shape` or `dim`, or without `state`",
                             state_input(g, i)->name);
    }
    return true;
}
