#include "passes/passes.h"

static struct value *copy_of(struct graph *g, struct value *value)
{
    struct node *copy = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, copy, &value->shape);
    return node_store(g, copy, &value->shape, position.at, expr_load(g, value, position.at));
}

bool own_outputs(struct graph *g, struct error *err)
{
    (void)err;
    bool *is_taken = arena_array(g->arena, (size_t)g->values.count, sizeof *is_taken);
    for (int i = 0; i < g->outputs.count; i++) {
        struct port *output = &g->outputs.items[i];
        if (!output->value->producer || is_taken[output->value->id])
            output->value = copy_of(g, output->value);
        else
            is_taken[output->value->id] = true;
    }
    return true;
}
