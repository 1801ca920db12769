/* Works out which keys a causal mask, a sliding window or a cache's length leaves visible, from the
 * comparisons of the key's number that choose a score of -infinity. */
#include "codegen/templates/attention/attention.h"

#include <math.h>

static bool uses_key(expr e)
{
    return e->vars & var_bit(ATTENTION_KEY);
}

/* A side of a comparison as an index, if that loses nothing; else NULL. */
static expr as_index(struct graph *g, expr e)
{
    if (e->type == TYPE_INDEX)
        return e;
    if (e->type != TYPE_I32 && e->type != TYPE_I64)
        return NULL;
    if (uses_key(e))
        return e->op == OP_CAST && e->args[0]->op == OP_VAR ? e->args[0] : NULL;
    /* Arithmetic on an index must not overflow, and no key lies beyond these. */
    e = expr_max(g, e, expr_number(g, e->type, -1));
    return expr_cast(g, TYPE_INDEX, expr_min(g, e, expr_number(g, e->type, INT32_MAX)));
}

/* Narrows the window to the keys at which the condition has that truth. */
static void narrow(struct graph *g, expr key, expr condition, bool truth, struct key_range *window)
{
    if (condition->op == OP_NOT || condition->op == (truth ? OP_AND : OP_OR)) {
        for (int i = 0; i < condition->count; i++)
            narrow(g, key, condition->args[i], truth != (condition->op == OP_NOT), window);
    }
    if (condition->op != OP_LESS && condition->op != OP_LESS_EQUAL)
        return;
    expr low = as_index(g, condition->args[!truth]);
    expr high = as_index(g, condition->args[truth]);
    if (!low || !high || (condition->has & HAS_ACC))
        return;
    const bool is_strict = (condition->op == OP_LESS) == truth;
    expr slack = expr_offset(g, expr_sub(g, high, low), is_strict ? -1 : 0);
    if (!uses_key(expr_add(g, slack, key)))
        window->end = expr_min(g, window->end, expr_offset(g, expr_add(g, slack, key), 1));
    else if (!uses_key(expr_sub(g, key, slack)))
        window->first = expr_max(g, window->first, expr_sub(g, key, slack));
}

/* Over batch and row. */
static struct key_range find_window(struct graph *g, const struct attention *a)
{
    expr keys = a->extents[ATTENTION_KEY];
    expr key = expr_var(g, ATTENTION_KEY, keys);
    struct key_range window = {expr_index(g, 0), keys};
    for (expr score = a->score; score->op == OP_SELECT && key->op == OP_VAR;) {
        const bool shows_if_true = expr_is(score->args[2], -INFINITY);
        if (!shows_if_true && !expr_is(score->args[1], -INFINITY))
            break;
        narrow(g, key, score->args[0], shows_if_true, &window);
        score = score->args[shows_if_true ? 1 : 2];
    }
    return (struct key_range){expr_min(g, window.first, keys),
                              expr_max(g, window.end, expr_index(g, 0))};
}

struct key_range window_of_rows(const struct attention_writer *w, expr first_row, int count)
{
    struct graph *g = w->g;
    const struct key_range window = find_window(g, w->a);
    expr last_row = expr_offset(g, w->a->extents[ATTENTION_ROW], -1);
    struct key_range all = {0};
    for (int i = 0; i < count; i++) {
        const expr point[MAX_AXES] = {
            w->batch, [ATTENTION_ROW] = expr_min(g, expr_offset(g, first_row, i), last_row)};
        expr first = expr_at(g, window.first, point, NULL);
        expr end = expr_at(g, window.end, point, NULL);
        all.first = i > 0 ? expr_min(g, all.first, first) : first;
        all.end = i > 0 ? expr_max(g, all.end, end) : end;
    }
    return (struct key_range){all.first, expr_max(g, all.first, all.end)};
}
