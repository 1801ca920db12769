/* One form of a whole model, from its file to its outputs. */
#include "frontend/files/packing.h"
#include "frontend/model/model.h"

static bool refuse_open_sequence(const char *name, const struct datum *sequence, struct error *err)
{
    const char *input = sequence->input_to_bind;
    if (input)
        return error_ask_for(
            err, "bind", input,
            "output '%s': the length of a sequence must be known when compiling, but "
            "depends on the model's input '%s'; give that a fixed value with `bind`",
            name, input);
    return error_ask_for(err, "shape", NULL,
                         "output '%s': the length of a sequence must be known when compiling; "
                         "fix it with `shape`, `dim` or `bind`",
                         name);
}

static bool add_outputs(struct graph *g, struct name_list names, struct datum *const *results,
                        struct error *err)
{
    struct names taken = {0};
    for (int i = 0; i < names.count; i++)
        names_set(g->arena, &taken, names.items[i], results[i]);
    for (int i = 0; i < names.count; i++) {
        const struct value_list *tensors = &results[i]->tensors;
        if (is_open_sequence(results[i]))
            return refuse_open_sequence(names.items[i], results[i], err);
        if (results[i]->kind == DATUM_TENSOR)
            add_output(g, names.items[i], tensors->items[0]);
        for (int n = 0; results[i]->kind == DATUM_SEQUENCE && n < tensors->count; n++) {
            const char *name = element_name(g->arena, names.items[i], n);
            if (names_find(&taken, name))
                return error_set(err,
                                 "output '%s' has the name that an element of sequence '%s' "
                                 "needs; rename one",
                                 name, names.items[i]);
            add_output(g, name, tensors->items[n]);
        }
    }
    if (g->outputs.count == 0)
        return error_set(err, "the model has no outputs%s; name some tensors with `outputs`",
                         names.count > 0 ? " but empty sequences and optionals" : "");
    return true;
}

struct results {
    struct name_list names;
    struct datum **data;
};

static bool lower_model(struct lowering *lowering, struct results *results, struct error *err)
{
    struct graph *g = lowering->g;
    const Onnx__GraphProto *graph = lowering->model->graph;
    const struct frontend_options *options = lowering->options;
    const struct frame frame = {.opsets = model_opsets(lowering->model),
                                .prefix = lowering->is_prelude ? "pre/" : ""};
    struct scope scope = {.lowering = lowering, .frame = &frame};
    struct name_list wanted = {options->outputs.items, options->outputs.count, 0};
    if (wanted.count == 0)
        wanted = output_names(g->arena, graph);
    struct onnx_nodes order = {0};
    results->names = wanted;
    results->data = arena_array(g->arena, (size_t)wanted.count, sizeof(struct datum *));
    lowering->fetched_at.arena = g->arena;
    lowering->memory_limit =
        WEIGHT_COPIES * g->arena->bytes + ((size_t)MAX_EXPANSION_MEGABYTES << 20);
    return index_functions(g->arena, lowering->model, &lowering->functions, err) &&
           check_expansion(lowering, err) &&
           scope_plan(&scope, graph->node, graph->n_node, wanted, &order, err) &&
           scope_add_initialisers(&scope, graph, err) && declare_inputs(&scope, err) &&
           scope_lower(&scope, &order, wanted, results->data, err);
}

static bool read_whole_model(struct arena *arena, const struct onnx_source *source,
                             Onnx__ModelProto **model, struct error *err)
{
    if (!read_model(arena, source, model, err))
        return false;
    return (*model)->n_opset_import > 0 ||
           error_set_as(err, ERROR_DAMAGED,
                        "the model names no opset, so the file is truncated or very old; "
                        "download or export it again");
}

bool read_sources(struct arena *arena, const struct onnx_source *source,
                  const struct frontend_options *options, struct sources *sources,
                  struct error *err)
{
    *sources = (struct sources){.source = source, .options = options};
    if (!read_whole_model(arena, source, &sources->model, err))
        return false;
    return !options->prelude || read_whole_model(arena, options->prelude, &sources->prelude, err) ||
           error_blame(err, "pre", options->prelude->path);
}

/* Leaves the main model the options in `rest`. */
static bool lower_prelude(struct lowering *main, const Onnx__ModelProto *model,
                          struct frontend_options *rest, struct error *err)
{
    struct frontend_options own;
    struct lowering prelude = *main;
    prelude.source = main->options->prelude;
    prelude.model = model;
    prelude.options = &own;
    prelude.is_prelude = true;
    struct results results;
    share_options(main->g->arena, model->graph, main->options, &own, rest);
    main->options = rest;
    if (!lower_model(&prelude, &results, err))
        return false;
    main->prelude_dims = prelude.prelude_dims;
    main->g->origin = NULL;
    return feed_inputs(main, results.names, results.data, err);
}

bool lower_sources(struct graph *g, struct sources *sources, struct guesses *guesses,
                   struct notices *notices, struct error *err)
{
    struct lowering lowering = {.g = g,
                                .guesses = guesses,
                                .source = sources->source,
                                .model = sources->model,
                                .options = sources->options,
                                .notices = notices,
                                .decoded = &sources->decoded};
    struct frontend_options rest;
    struct results results;
    g->metadata = read_metadata(g->arena, lowering.model);
    if (sources->prelude && !lower_prelude(&lowering, sources->prelude, &rest, err))
        return error_blame(err, "pre", sources->options->prelude->path);
    return lower_model(&lowering, &results, err) &&
           add_outputs(g, results.names, results.data, err);
}
