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
