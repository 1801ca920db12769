/* Requirements: facts about symbols that the runtime checks, and the simplifier assumes.
 *
 * A fact is checked when its last symbol becomes known, and kernels may have run by then. So it is
 * applied only to expressions with a symbol at least that late, which those kernels cannot
 * contain. */
#include "ir/expr/pool.h"
#include "ir/region.h"

/* When the fact is checked, or 0 if that is before all of the region's nodes. */
static int moment_of_check(const struct graph *g, expr holds)
{
    const struct scope *scope = g->pool->scope;
    return scope && holds->moment <= scope->opener->moment ? 0 : holds->moment;
}

static void narrow_symbol(struct graph *g, expr symbol, int64_t min, int64_t max, int moment)
{
    if (symbol->op != OP_SYMBOL || symbol->moment < moment)
        return;
    struct expr_node *node = &pool_change(g, symbol)->node;
    node->min = min > node->min ? min : node->min;
    node->max = max < node->max ? max : node->max;
}

static void replace(struct graph *g, expr e, expr replacement, int moment)
{
    if (e->moment < moment)
        return;
    pool_change(g, e)->replacement = replacement;
    if (!g->pool->scope)
        list_push(g->arena, &g->pool->replaced, e);
}

static void assume(struct graph *g, expr holds, int moment);

/* Of two equal expressions, the constant, the one known first or else the older stands for both. */
static bool stands_for(expr a, expr b)
{
    if (expr_is_const(a) || expr_is_const(b))
        return expr_is_const(a);
    return a->moment != b->moment ? a->moment < b->moment : a->id < b->id;
}

static void assume_equal(struct graph *g, expr a, expr b, int moment)
{
    a = pool_settle(a);
    b = pool_settle(b);
    if (a == b || (expr_is_const(a) && expr_is_const(b)))
        return;
    expr kept = stands_for(a, b) ? a : b;
    expr dropped = kept == a ? b : a;
    for (int i = 0; i < 2 && dropped->op == OP_MIN; i++) {
        if (dropped->args[i] == kept)
            assume(g, expr_less_equal(g, kept, dropped->args[1 - i]), moment);
    }
    replace(g, dropped, kept, moment);
}

static void assume(struct graph *g, expr holds, int moment)
{
    if (expr_is_const(holds))
        return;
    const expr *args = holds->args;
    const bool compares_indices = holds->count == 2 && args[0]->type == TYPE_INDEX;
    if (holds->op == OP_AND) {
        assume(g, args[0], moment);
        assume(g, args[1], moment);
    } else if (holds->op == OP_EQUAL && compares_indices) {
        assume_equal(g, args[0], args[1], moment);
    } else if (holds->op == OP_LESS_EQUAL && compares_indices) {
        narrow_symbol(g, args[0], INT64_MIN, args[1]->max, moment);
        narrow_symbol(g, args[1], args[0]->min, INT64_MAX, moment);
    } else if (holds->op == OP_NOT) {
        replace(g, args[0], expr_bool(g, false), moment);
    }
    replace(g, holds, expr_bool(g, true), moment);
}

static struct requirement_list *place_of_check(struct graph *g, int moment)
{
    if (moment > 0)
        return &g->controls.items[moment - 1]->requirements;
    return g->pool->scope ? &g->pool->scope->opener->requirements : &g->requirements;
}

bool graph_require(struct graph *g, expr holds, const char *message)
{
    holds = expr_rewrite(g, holds, NULL, NULL);
    if (expr_is_const(holds))
        return !expr_is(holds, 0);
    const int moment = moment_of_check(g, holds);
    struct requirement_list *place = place_of_check(g, moment);
    list_push(g->arena, place, ((struct requirement){holds, message}));
    assume(g, holds, moment);
    return true;
}

bool graph_require_equal(struct graph *g, expr a, expr b, const char *message)
{
    a = expr_rewrite(g, a, NULL, NULL);
    b = expr_rewrite(g, b, NULL, NULL);
    expr holds = expr_equal(g, a, b);
    if (!graph_require(g, holds, message))
        return false;
    /* The comparison moves terms from side to side, so it may not have named these two. */
    assume_equal(g, a, b, moment_of_check(g, holds));
    return true;
}

/* Facts that contradict each other describe a region that never runs, and teach nothing. */
static void assume_again(struct graph *g, expr holds, int moment)
{
    assume(g, expr_rewrite(g, holds, NULL, NULL), moment);
}

void region_enter(struct graph *g, struct node *opener)
{
    pool_open_scope(g, opener);
    assume_again(g, opener->condition, 0);
    for (int i = 0; i < opener->requirements.count; i++)
        assume_again(g, opener->requirements.items[i].holds, 0);
}

void region_leave(struct graph *g)
{
    pool_close_scope(g);
}

void assume_after(struct graph *g, struct node *control)
{
    if (opens_region(control)) {
        region_enter(g, control);
        return;
    }
    for (int i = 0; i < control->requirements.count; i++)
        assume_again(g, control->requirements.items[i].holds, control->moment);
}

void merge_symbols(struct graph *g, expr later, expr earlier)
{
    replace(g, later, earlier, 0);
}
