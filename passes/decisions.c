#include "passes/decisions.h"

#include <math.h>

static bool is_decisive(const struct decisions *d, const struct value *value)
{
    return value->id < d->value_count && d->values[value->id];
}

/* As IsNaN and IsInf do, which no rounding changes. */
static bool only_classifies(expr comparison)
{
    for (int i = 0; i < 2; i++) {
        if (expr_is_const(comparison->args[i]) && !isfinite(comparison->args[i]->constant.f))
            return true;
    }
    return comparison->args[0] == comparison->args[1];
}

static bool takes_steps(expr e)
{
    if (e->count == 0 || !dtype_is_float(e->args[0]->type))
        return false;
    if (e->op == OP_CAST || e->op == OP_BITCAST)
        return !dtype_is_float(e->type) || dtype_bits(e->type) <= 8;
    if (e->type == TYPE_BOOL)
        return !only_classifies(e);
    return e->op == OP_FLOOR || e->op == OP_CEIL || e->op == OP_ROUND || e->op == OP_REM;
}

static bool is_plain_arithmetic(expr e)
{
    return e->op <= OP_SQRT && e->op != OP_POW;
}

static void mark(struct expr_map *marks, expr e)
{
    if (dtype_is_float(e->type))
        expr_map_put(marks, e, 1);
}

static void mark_arguments(struct expr_map *marks, const struct expr_list *parts)
{
    for (int i = parts->count - 1; i >= 0; i--) {
        expr e = parts->items[i];
        if (!takes_steps(e) && !(is_plain_arithmetic(e) && expr_map_get(marks, e)))
            continue;
        for (int j = 0; j < e->count; j++)
            mark(marks, e->args[j]);
    }
}

/* Whether that marked anything new. A sort compares its keys. */
static bool mark_terms(struct graph *g, struct expr_map *marks, const struct node *node)
{
    const size_t before = marks->count;
    for (int i = 0; node->kind != NODE_CONTRACT && i < node->accumulators.count; i++) {
        expr term = node->accumulators.items[i].term;
        if (node->kind == NODE_SORT || expr_map_get(marks, expr_acc(g, i, term->type)))
            mark(marks, term);
    }
    return marks->count > before;
}

struct expr_map decisive_parts(struct graph *g, struct arena *arena, const struct decisions *d,
                               const struct node *node)
{
    struct expr_map marks = {.arena = arena};
    for (int i = 0; i < node->stores.count; i++) {
        if (is_decisive(d, node->stores.items[i].target))
            mark(&marks, node->stores.items[i].element);
    }
    const struct expr_list parts = node_parts_briefly(g, node);
    do
        mark_arguments(&marks, &parts);
    while (mark_terms(g, &marks, node));
    return marks;
}

/* Whether that is news. */
static bool pass_back(struct decisions *d, const struct value *to, const struct value *from)
{
    const bool is_new = is_decisive(d, to) && !is_decisive(d, from);
    d->values[from->id] |= is_new;
    return is_new;
}

static bool pass_back_all(struct decisions *d, const struct move_list *moves)
{
    bool is_new = false;
    for (int i = 0; i < moves->count; i++)
        is_new |= pass_back(d, moves->items[i].to, moves->items[i].from);
    return is_new;
}

static void mark_sources(struct graph *g, struct decisions *d, const struct node *node)
{
    struct arena scratch = {.heap = g->arena->heap};
    const struct expr_map marks = decisive_parts(g, &scratch, d, node);
    const struct expr_list parts =
        marks.count ? node_parts_briefly(g, node) : (struct expr_list){0};
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_LOAD && expr_map_get(&marks, parts.items[i]))
            d->values[parts.items[i]->source->id] = true;
    }
    arena_free(&scratch);
}

/* Loops and states lead back to earlier nodes, so one sweep may not be enough. */
struct decisions find_decisions(struct graph *g)
{
    struct decisions d = {g->values.count,
                          arena_array(g->arena, (size_t)g->values.count + 1, sizeof *d.values)};
    for (bool again = true; again;) {
        again = false;
        for (int i = g->nodes.count - 1; i >= 0; i--) {
            const struct node *node = g->nodes.items[i];
            again |= pass_back_all(&d, &node->moves);
            again |= pass_back_all(&d, &node->stacks);
            if (!node_is_control(node))
                mark_sources(g, &d, node);
        }
        for (int i = 0; i < g->states.count; i++)
            again |= pass_back(&d, state_input(g, i)->value, state_output(g, i)->value);
    }
    return d;
}
