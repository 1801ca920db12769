#include "passes/decisions.h"
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/usage.h"

#include <math.h>

/* A larger factor could make weights infinite, and so sums NaN, where the scaled sum is not. */
static const double largest_factor = 1e12;

/* The part of an epilogue that is sum * scale + shift, with both constant for each weight. */
struct affine {
    expr part;
    expr scale;
    expr shift;
};

/* The one expression in the node that uses `e`, or NULL if there are more or `e` is stored. */
static expr only_user(const struct node *node, const struct expr_list *parts, expr e)
{
    for (int i = 0; i < node->stores.count; i++) {
        if (node->stores.items[i].element == e)
            return NULL;
    }
    expr user = NULL;
    for (int i = 0; i < parts->count; i++) {
        for (int j = 0; j < parts->items[i]->count; j++) {
            if (parts->items[i]->args[j] != e)
                continue;
            if (user)
                return NULL;
            user = parts->items[i];
        }
    }
    return user;
}

static bool is_tame(enum expr_op op, double x)
{
    return fabs(op == OP_DIV ? 1 / x : x) <= largest_factor;
}

static bool scales_tamely(struct graph *g, enum expr_op op, expr factor)
{
    if (factor->op != OP_LOAD)
        return expr_is_const(factor) && is_tame(op, factor->constant.f);
    const struct value *table = factor->source;
    const int64_t count = shape_size(g, &table->shape)->max;
    for (int64_t i = 0; i < count; i++) {
        if (!is_tame(op, scalar_load(table->type, table->data, i).f))
            return false;
    }
    return true;
}

static bool extend(struct graph *g, struct affine *affine, expr user, uint64_t weight_axes)
{
    if (user->op != OP_ADD && user->op != OP_SUB && user->op != OP_MUL && user->op != OP_DIV)
        return false;
    const bool is_first = user->args[0] == affine->part;
    expr other = user->args[is_first ? 1 : 0];
    if (!is_first && (user->op == OP_SUB || user->op == OP_DIV))
        return false;
    if ((other->vars & ~weight_axes) || !(expr_is_const(other) || reads_only_constants(g, other)))
        return false;
    const bool scales = user->op == OP_MUL || user->op == OP_DIV;
    if (scales && !scales_tamely(g, user->op, other))
        return false;
    if (scales)
        affine->scale = expr_binary(g, user->op, affine->scale, other);
    affine->shift = expr_binary(g, user->op, affine->shift, other);
    affine->part = user;
    return true;
}

/* Scaling a weight that others read would make a second copy of it. */
static bool is_own_weight(struct graph *g, const struct usage *usage, const struct node *node,
                          expr operand)
{
    return operand->op == OP_LOAD && dtype_is_float(operand->type) &&
           reads_only_constants(g, operand) && usage[operand->source->id].readers == 1 &&
           node_extent(g, node, operand->vars) == shape_size(g, &operand->source->shape) &&
           __builtin_popcountll(operand->vars) <= MAX_RANK;
}

/* Folded into the weights, a quotient would be rounded differently. */
static bool is_decisive_quotient(struct graph *g, const struct decisions *d,
                                 const struct node *node, expr e)
{
    if (e->op != OP_DIV)
        return false;
    const struct expr_map decisive = decisive_parts(g, g->arena, d, node);
    return expr_map_get(&decisive, e);
}

static void fold_into(struct graph *g, const struct decisions *d, struct node *node, expr *weight)
{
    const struct expr_list parts = node_parts(g, node);
    const enum dtype type = (*weight)->type;
    expr sum = expr_acc(g, 0, type);
    struct affine affine = {sum, expr_number(g, type, 1), expr_number(g, type, 0)};
    expr user = only_user(node, &parts, sum);
    while (user && !is_decisive_quotient(g, d, node, user) &&
           extend(g, &affine, user, (*weight)->vars))
        user = only_user(node, &parts, user);
    /* One literal factor costs next to nothing in the epilogue. */
    if (!(affine.scale->has & HAS_LOAD))
        return;
    *weight =
        store_separately(g, node, expr_mul(g, *weight, store_separately(g, node, affine.scale)));
    expr folded = expr_add(g, sum, store_separately(g, node, affine.shift));
    for (int i = 0; i < node->stores.count; i++) {
        expr *element = &node->stores.items[i].element;
        *element = expr_replace(g, *element, affine.part, folded);
    }
}

bool fold_scales(struct graph *g, struct error *err)
{
    (void)err;
    const struct usage *usage = count_readers(g);
    const struct decisions decisions = find_decisions(g);
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        struct accumulator *sum = node->accumulators.items;
        if (node->kind == NODE_CONTRACT && is_own_weight(g, usage, node, sum->factor))
            fold_into(g, &decisions, node, &sum->factor);
        else if (node->kind == NODE_CONTRACT && is_own_weight(g, usage, node, sum->term))
            fold_into(g, &decisions, node, &sum->term);
        list_push(g->arena, &g->nodes, node);
    }
    return true;
}
