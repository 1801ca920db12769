/* Counts a model's nodes as if its functions were inlined, without inlining them. */
#include "frontend/lowering/table.h"
#include "frontend/model/model.h"

struct counter {
    struct arena *arena;
    const struct names *functions;
    struct opsets opsets;
    struct names counts; /* of int, by a function's address */
    int depth;
};

static int count_nodes(struct counter *c, Onnx__NodeProto *const *nodes, size_t count);

/* Calls that go round in a circle, or too deep, add nothing. Lowering refuses them. */
static int count_call(struct counter *c, const Onnx__NodeProto *node)
{
    const Onnx__FunctionProto *function = find_function(c->arena, c->functions, node);
    if (!function || c->depth > MAX_NESTING || find_operator(c->opsets, node))
        return 0;
    bool is_new = false;
    int *count =
        memo_lookup(c->arena, &c->counts, &function, sizeof(void *), sizeof *count, &is_new);
    if (is_new)
        *count = count_nodes(c, function->node, function->n_node);
    return *count;
}

/* It stops once it is past the limit. */
static int count_nodes(struct counter *c, Onnx__NodeProto *const *nodes, size_t count)
{
    int total = 0;
    c->depth++;
    for (size_t i = 0; i < count && total <= MAX_NODES; i++) {
        total += 1 + count_call(c, nodes[i]);
        for (size_t a = 0; a < nodes[i]->n_attribute && total <= MAX_NODES; a++) {
            const Onnx__GraphProto *body = nodes[i]->attribute[a]->g;
            total += body ? count_nodes(c, body->node, body->n_node) : 0;
        }
    }
    c->depth--;
    return total;
}

bool check_expansion(const struct lowering *lowering, struct error *err)
{
    const Onnx__GraphProto *graph = lowering->model->graph;
    struct counter c = {lowering->g->arena, &lowering->functions, model_opsets(lowering->model),
                        .depth = 0};
    if (lowering->model->n_functions == 0 ||
        count_nodes(&c, graph->node, graph->n_node) <= MAX_NODES)
        return true;
    return error_set(err, "its functions expand to more than %d nodes; split the model", MAX_NODES);
}
