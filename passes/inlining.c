#include "passes/inlining.h"

#include "ir/address.h"

int element_cost(struct graph *g, const struct node *map)
{
    const struct expr_list parts = node_parts_briefly(g, map);
    int cost = 0;
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op == OP_LOAD)
            cost += LOAD_COST;
        else if (e->op >= OP_SQRT || e->op == OP_POW || (e->op == OP_DIV && e->type != TYPE_INDEX))
            cost += FUNCTION_COST;
        else if (e->count > 0 && e->type != TYPE_INDEX && !expr_is_uniform(e))
            cost++;
    }
    return cost;
}

static bool is_among(const struct expr_list *parts, expr e)
{
    for (int i = 0; i < parts->count; i++) {
        if (parts->items[i] == e)
            return true;
    }
    return false;
}

/* A broadcast, for one, ignores an index, but a bad index must still fail the run. */
static bool keeps_checks(struct graph *g, const expr *index, int rank, expr element)
{
    unsigned has = 0;
    for (int i = 0; i < rank; i++)
        has |= index[i]->has;
    if (!(has & HAS_CHECK))
        return true;
    const struct expr_list before = expr_parts(g, g->arena, index, rank);
    const struct expr_list after = expr_parts(g, g->arena, &element, 1);
    for (int i = 0; i < before.count; i++) {
        if (before.items[i]->op == OP_CHECKED && !is_among(&after, before.items[i]))
            return false;
    }
    return true;
}

expr inline_element(struct graph *g, expr load, const expr *index)
{
    expr element = map_element(g, load->source->producer, index);
    return element && keeps_checks(g, index, load->count, element) ? element : NULL;
}

expr inline_load(struct graph *g, expr e, const expr *args, void *is_chosen)
{
    const bool inlines = e->op == OP_LOAD && ((const bool *)is_chosen)[e->source->id];
    return inlines ? inline_element(g, e, args) : NULL;
}

bool only_moves_data(expr e)
{
    if (e->op == OP_SELECT && !(e->args[0]->has & HAS_LOAD)) {
        const bool pads_true_side = expr_is_const(e->args[1]);
        return (pads_true_side || expr_is_const(e->args[2])) &&
               only_moves_data(e->args[pads_true_side ? 2 : 1]);
    }
    for (int i = 0; i < e->count; i++) {
        if (e->args[i]->has & HAS_LOAD)
            return false;
    }
    return e->op == OP_LOAD;
}
