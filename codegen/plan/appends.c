/* Plans the states that grow in place, such as KV caches. In the IR, the output is a scatter into a
 * padded copy of the input. The runtime gives both one buffer, so the copy needs no kernel. */
#include "codegen/plan/planner.h"

enum {
    SPARE_ROWS_AT_ONCE = 64
};

void survey_appends(struct planner *p)
{
    struct graph *g = p->gen.g;
    for (int i = 0; i < g->states.count; i++) {
        if (!g->states.items[i].appends)
            continue;
        const struct value *present = state_output(g, i)->value;
        placement_of(p, present)->is_appended = true;
        placement_of(p, present->producer->moves.items[0].from)->is_in_place = true;
    }
}

/* The first row that the scatter writes, if it writes all from there on; else NULL. */
static expr find_first_row(struct graph *g, const struct node *node)
{
    expr row = node->stores.items[0].position.at[0];
    expr condition = node->condition;
    if (row->op != OP_VAR || condition->op != OP_LESS_EQUAL ||
        condition->args[0]->type != TYPE_INDEX)
        return NULL;
    expr first = expr_sub(g, row, expr_sub(g, condition->args[1], condition->args[0]));
    return first->vars & row->vars ? NULL : first;
}

static expr past_length(struct graph *g, const struct value *present)
{
    int state = 0;
    while (state_output(g, state)->value != present)
        state++;
    return state_input(g, state)->value->shape.dims[0];
}

/* The rows to write are usually those that the cache gains, so only so many get work-items, which
 * loop if there are more. A cache that gains none has room to spare, where any row may be new. */
static struct walk walk_rows(struct graph *g, struct node *node, expr first)
{
    const struct store *store = node->stores.items;
    expr row = store->position.at[0];
    expr past = past_length(g, store->target);
    expr step = expr_select(g, expr_less(g, past, row->extent), expr_sub(g, row->extent, past),
                            expr_min(g, row->extent, expr_index(g, SPARE_ROWS_AT_ONCE)));
    node->inner = row->vars;
    first = expr_min(g, expr_max(g, first, expr_index(g, 0)), row->extent);
    return (struct walk){expr_add(g, first, node_add_outer(g, node, step)), step};
}

/* The scatter becomes a map of the new rows, which has vectors and may share a launch. Failing that
 * it skips most of its points, so on a CPU a work-item takes all that share a condition. */
static void adapt_scatter(const struct planner *p, struct problem *problem)
{
    struct node *node = problem->node;
    expr first = find_first_row(p->gen.g, node);
    if (first)
        problem->walk = walk_rows(p->gen.g, node, first);
    if (first || expr_is(node->condition, 1)) {
        node->kind = NODE_MAP;
        node->condition = NULL;
        node->moves.count = 0;
    } else if (p->gen.target->runs_items_serially) {
        node->inner = (var_bit(node->axis_count) - 1) & ~node->condition->vars;
    }
}

bool fit_into_states(struct planner *p, struct problem *problem)
{
    struct node *node = problem->node;
    if (placement_of(p, node->stores.items[0].target)->is_appended)
        adapt_scatter(p, problem);
    int kept = 0;
    for (int i = 0; i < node->stores.count; i++) {
        const struct store store = node->stores.items[i];
        if (placement_of(p, store.target)->is_in_place)
            make_room(p, STEP_RESERVE, node, store.target);
        else
            node->stores.items[kept++] = store;
    }
    node->stores.count = kept;
    return kept > 0;
}
