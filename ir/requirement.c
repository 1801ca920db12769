/* Facts about the symbols that could not be proved, so are checked at run time and assumed here. */
#include "ir/pool.h"

static void narrow_symbol(expr symbol, int64_t min, int64_t max)
{
    struct expr_node *node = &pool_entry(symbol)->node;
    node->min = min > node->min ? min : node->min;
    node->max = max < node->max ? max : node->max;
}

static void assume(struct graph *g, expr holds);

/* Of two equal expressions, the constant or else the older one stands for both. */
static void assume_equal(struct graph *g, expr a, expr b)
{
    a = pool_settle(a);
    b = pool_settle(b);
    if (a == b || (expr_is_const(a) && expr_is_const(b)))
        return;
    const bool keeps_a = expr_is_const(a) || (!expr_is_const(b) && a->id < b->id);
    expr kept = keeps_a ? a : b;
    expr dropped = keeps_a ? b : a;
    for (int i = 0; i < 2 && dropped->op == OP_MIN; i++) {
        if (dropped->args[i] == kept)
            assume(g, expr_less_equal(g, kept, dropped->args[1 - i]));
    }
    pool_entry(dropped)->replacement = kept;
}

static void assume(struct graph *g, expr holds)
{
    if (expr_is_const(holds))
        return;
    const bool compares_indices = holds->count == 2 && holds->args[0]->type == TYPE_INDEX;
    if (holds->op == OP_AND) {
        assume(g, holds->args[0]);
        assume(g, holds->args[1]);
    } else if (holds->op == OP_EQUAL && compares_indices) {
        assume_equal(g, holds->args[0], holds->args[1]);
    } else if (holds->op == OP_LESS_EQUAL && compares_indices) {
        if (holds->args[0]->op == OP_SYMBOL)
            narrow_symbol(holds->args[0], INT64_MIN, holds->args[1]->max);
        if (holds->args[1]->op == OP_SYMBOL)
            narrow_symbol(holds->args[1], holds->args[0]->min, INT64_MAX);
    }
    pool_entry(holds)->replacement = expr_bool(g, true);
}

bool graph_require(struct graph *g, expr holds, const char *message)
{
    holds = expr_rewrite(g, holds, NULL, NULL);
    if (expr_is_const(holds))
        return !expr_is(holds, 0);
    list_push(g->arena, &g->requirements, ((struct requirement){holds, message}));
    assume(g, holds);
    return true;
}

bool graph_require_equal(struct graph *g, expr a, expr b, const char *message)
{
    a = expr_rewrite(g, a, NULL, NULL);
    b = expr_rewrite(g, b, NULL, NULL);
    if (!graph_require(g, expr_equal(g, a, b), message))
        return false;
    /* The comparison moves terms from side to side, so it may not have named these two. */
    assume_equal(g, a, b);
    return true;
}
