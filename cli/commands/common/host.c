#include "cli/commands/common/host.h"

#include "runtime/bundle/random.h"

bool run_on_host(struct cli *cli, struct graph *g, const struct tensor_list *inputs,
                 struct interpreter *run)
{
    int64_t *sizes =
        arena_copy(cli->arena, graph_typical_sizes(g), (size_t)g->symbols.count * sizeof *sizes);
    const void **data = arena_array(cli->arena, (size_t)g->values.count, sizeof *data);
    for (int i = 0; i < g->inputs.count; i++) {
        const struct port *port = &g->inputs.items[i];
        data[port->value->id] = inputs->items[i].data;
        for (int axis = 0; axis < port->shape.rank; axis++)
            if (port->shape.dims[axis]->op == OP_SYMBOL)
                sizes[port->shape.dims[axis]->number] = inputs->items[i].dims[axis];
    }
    for (int word = 0; word < KEY_WORDS; word++) /* of a session's first run */
        if (g->key[word])
            sizes[g->key[word]->number] = clx_run_key(cli->args.seed, 0, word);
    *run = (struct interpreter){.graph = g, .arena = cli->arena, .sizes = sizes, .data = data};
    return interpret_graph(run, cli->err) || error_wrap(cli->err, "in the interpreter");
}

static bool has_ranks_of(const struct graph *g, const struct tensor_list *inputs)
{
    for (int i = 0; i < g->inputs.count; i++)
        if (g->inputs.items[i].shape.rank != inputs->items[i].rank)
            return false;
    return true;
}

bool run_forms_on_host(struct cli *cli, const struct form_list *forms,
                       const struct tensor_list *inputs, struct interpreter *run)
{
    error_format(cli->err, "no form of the model takes inputs of these ranks");
    for (int i = 0; i < forms->count; i++) {
        struct graph *g = forms->items[i].graph;
        if (!g || !has_ranks_of(g, inputs))
            continue;
        if (run_on_host(cli, g, inputs, run))
            return true;
        if (!run->has_failed_requirement)
            return false;
    }
    return false;
}

struct host_tensor host_result(const struct interpreter *run, const struct value *value,
                               enum dtype type, const struct shape *shape)
{
    struct host_tensor tensor = {
        .type = type,
        .rank = shape->rank,
        .data = run->data[value->id],
    };
    for (int axis = 0; axis < tensor.rank; axis++)
        tensor.dims[axis] = expr_evaluate(run->graph, shape->dims[axis], run->sizes).i;
    return tensor;
}
