/* A second model that runs first, and whose outputs stand in for inputs of the main one. */
#include "frontend/model/model.h"

#include <string.h>

static const Onnx__ValueInfoProto *find_declared(const Onnx__GraphProto *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_input; i++)
        if (strcmp(text_or_empty(graph->input[i]->name), name) == 0)
            return graph->input[i];
    return NULL;
}

/* Also for an element of a sequence, NAME.0. */
static bool takes(struct arena *arena, const Onnx__GraphProto *graph, const char *name)
{
    const char *dot = strrchr(name, '.');
    return find_declared(graph, name) ||
           (dot && find_declared(graph, arena_printf(arena, "%.*s", (int)(dot - name), name)));
}

#define DEAL(list, name)                                                                           \
    for (int i = 0; i < all->list.count; i++) {                                                    \
        struct frontend_options *to = takes(arena, prelude, all->list.items[i] name) ? own : rest; \
        list_push(arena, &to->list, all->list.items[i]);                                           \
    }

void share_options(struct arena *arena, const Onnx__GraphProto *prelude,
                   const struct frontend_options *all, struct frontend_options *own,
                   struct frontend_options *rest)
{
    *own = (struct frontend_options){.dims = all->dims};
    *rest = (struct frontend_options){.dims = all->dims, .outputs = all->outputs};
    DEAL(shapes, .input)
    DEAL(bindings, .name)
    DEAL(lengths, .input)
    DEAL(absent, )
    DEAL(fed_defaults, )
}

static bool has_default(const Onnx__GraphProto *graph, const char *name)
{
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (strcmp(text_or_empty(graph->initializer[i]->name), name) == 0)
            return true;
    return false;
}

static const char *first_unfed_input(const struct lowering *main)
{
    const Onnx__GraphProto *graph = main->model->graph;
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = text_or_empty(graph->input[i]->name);
        if (!names_find(&main->fed, name) && !has_default(graph, name))
            return name;
    }
    return NULL;
}

bool feed_inputs(struct lowering *main, struct name_list names, struct datum *const *results,
                 struct error *err)
{
    struct arena *arena = main->g->arena;
    for (int i = 0; i < names.count; i++) {
        if (results[i]->kind != DATUM_TENSOR)
            return error_set(err, "output '%s' is %s; only tensors can feed the model",
                             names.items[i], datum_noun(results[i]));
        if (find_declared(main->model->graph, names.items[i]))
            names_set(arena, &main->fed, names.items[i], results[i]->tensors.items[0]);
    }
    for (int i = 0; i < names.count; i++) {
        if (find_declared(main->model->graph, names.items[i]))
            continue;
        const char *input = first_unfed_input(main);
        if (!input)
            return error_set(err, "the model has no input left for output '%s'; remove that output",
                             names.items[i]);
        names_set(arena, &main->fed, input, results[i]->tensors.items[0]);
    }
    return names.count > 0 || error_set(err, "it has no outputs to feed the model with");
}
