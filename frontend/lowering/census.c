/* Counts the operators that a model uses, and notes those that have no lowering. */
#include "frontend/lowering/table.h"

struct census {
    struct arena *arena;
    const struct names *functions;
    struct names by_name;
    LIST(struct operator_summary *) entries;
    LIST(const Onnx__FunctionProto *) called; /* each is counted once */
    struct names is_called;
};

static void note_call(struct census *census, const Onnx__FunctionProto *function)
{
    bool is_new = false;
    memo_lookup(census->arena, &census->is_called, &function, sizeof(void *), 1, &is_new);
    if (is_new)
        list_push(census->arena, &census->called, function);
}

static struct operator_summary *find_entry(struct census *census, const Onnx__NodeProto *node)
{
    const char *domain = plain_domain(node->domain);
    const char *name = text_or_empty(node->op_type);
    if (*domain)
        name = arena_printf(census->arena, "%s.%s", domain, name);
    struct operator_summary *entry = names_find(&census->by_name, name);
    if (!entry) {
        entry = arena_alloc(census->arena, sizeof *entry);
        *entry = (struct operator_summary){name, 0, true};
        names_set(census->arena, &census->by_name, name, entry);
        list_push(census->arena, &census->entries, entry);
    }
    return entry;
}

static void count_node(struct census *census, struct opsets opsets, const Onnx__NodeProto *node)
{
    struct operator_summary *entry = find_entry(census, node);
    entry->count++;
    if (!find_operator(opsets, node)) {
        const Onnx__FunctionProto *function = find_function(census->arena, census->functions, node);
        if (function)
            note_call(census, function);
        else
            entry->supported = false;
    }
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__GraphProto *body = node->attribute[a]->g;
        for (size_t i = 0; body && i < body->n_node; i++)
            count_node(census, opsets, body->node[i]);
    }
}

struct operator_list list_operators(struct arena *arena, const struct names *functions,
                                    struct opsets opsets, const Onnx__NodeProto *const *nodes,
                                    size_t count)
{
    struct census census = {.arena = arena, .functions = functions};
    struct operator_list operators = {0};
    for (size_t i = 0; i < count; i++)
        count_node(&census, opsets, nodes[i]);
    for (int f = 0; f < census.called.count; f++) {
        const Onnx__FunctionProto *function = census.called.items[f];
        const struct opsets own = function_opsets(arena, opsets, function);
        for (size_t i = 0; i < function->n_node; i++)
            count_node(&census, own, function->node[i]);
    }
    for (int i = 0; i < census.entries.count; i++)
        list_push(arena, &operators, *census.entries.items[i]);
    return operators;
}
