/* Plans the states that grow in place, such as KV caches. In the IR, the output is a scatter into a
 * padded copy of the input. The runtime gives both one buffer, so the copy needs no kernel. */
#include "codegen/plan/planner.h"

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

/* A scatter with no condition becomes a map of the new rows, which has vectors and may share a
 * launch. One with a condition skips most of its points, so on a CPU a work-item takes all the
 * points that share a condition. */
static void adapt_scatter(const struct planner *p, struct node *node)
{
    if (expr_is(node->condition, 1)) {
        node->kind = NODE_MAP;
        node->condition = NULL;
        node->moves.count = 0;
    } else if (p->gen.target->runs_items_serially) {
        node->inner = (var_bit(node->axis_count) - 1) & ~node->condition->vars;
    }
}

bool fit_into_states(struct planner *p, struct node *node)
{
    if (placement_of(p, node->stores.items[0].target)->is_appended)
        adapt_scatter(p, node);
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
