/* Checks the types of a node's expressions, and what they refer to. */
#include "ir/text.h"
#include "ir/verify.h"
#include "ir/verify/verifier.h"

bool op_accepts(enum expr_op op, enum dtype type)
{
    switch (op) {
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
        return !dtype_is_float(type);
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return dtype_is_unsigned(type);
    case OP_POW:
    case OP_AT_MOST:
    case OP_AT_LEAST:
    case OP_FUSED_ADD:
    case OP_EXACT_DIV:
        return dtype_is_float(type);
    default:
        return op < OP_FLOOR || dtype_is_float(type);
    }
}

static bool args_are(expr e, int first, enum dtype type)
{
    for (int i = first; i < e->count; i++)
        if (e->args[i]->type != type)
            return false;
    return true;
}

static bool operator_is_well_typed(expr e)
{
    const bool any_number = e->type == TYPE_INDEX && (e->op == OP_ADD || e->op == OP_MUL);
    if (any_number ? e->count < 2 : e->count != (e->op >= OP_NOT ? 1 : 2))
        return false;
    const enum dtype type = e->args[0]->type;
    if (type == TYPE_INDEX && (e->op == OP_SUB || e->op == OP_NEG))
        return false;
    const bool compares = e->op == OP_LESS || e->op == OP_LESS_EQUAL || e->op == OP_EQUAL;
    return args_are(e, 1, type) && op_accepts(e->op, type) &&
           e->type == (compares ? TYPE_BOOL : type);
}

static bool is_well_typed(expr e)
{
    switch (e->op) {
    case OP_CONST:
    case OP_ACC:
        return e->count == 0;
    case OP_VAR:
    case OP_SYMBOL:
        return e->count == 0 && e->type == TYPE_INDEX;
    case OP_LOAD:
        return e->type == e->source->type && args_are(e, 0, TYPE_INDEX);
    case OP_CAST:
        return e->count == 1;
    case OP_BITCAST:
        return e->count == 1 && e->type > TYPE_BOOL && e->args[0]->type > TYPE_BOOL &&
               dtype_size(e->type) == dtype_size(e->args[0]->type);
    case OP_SELECT:
        return e->count == 3 && e->args[0]->type == TYPE_BOOL && args_are(e, 1, e->type);
    case OP_CHECKED:
        return e->count == 2 && e->type == TYPE_INDEX && args_are(e, 0, TYPE_INDEX);
    default:
        return operator_is_well_typed(e);
    }
}

static bool is_below(int number, int count)
{
    return number >= 0 && number < count;
}

static bool verify_variable(struct verifier *v, expr e)
{
    if (!is_below(e->number, v->node->axis_count))
        return error_set(v->err, "i%d is not one of the node's axes", e->number);
    const expr axis = v->node->axes[e->number];
    if (e != axis)
        return error_set(v->err, "i%d is used with extent %s, but its axis has %s", e->number,
                         expr_to_text(v->g, e->extent), expr_to_text(v->g, axis->extent));
    return true;
}

static bool verify_reference(struct verifier *v, expr e)
{
    switch (e->op) {
    case OP_VAR:
        return verify_variable(v, e);
    case OP_SYMBOL:
        return verify_symbol(v, e);
    case OP_ACC:
        if (!is_below(e->number, v->node->accumulators.count))
            return error_set(v->err, "a%d is not one of the node's accumulators", e->number);
        if (v->node->kind != NODE_SORT &&
            e->type != v->node->accumulators.items[e->number].term->type)
            return error_set(v->err, "a%d is used with another type than its term's", e->number);
        return true;
    case OP_LOAD:
        if (!verify_source(v, e->source))
            return false;
        if (e->count != e->source->shape.rank)
            return error_set(v->err, "a load has %d indices, but value %d has rank %d", e->count,
                             e->source->id, e->source->shape.rank);
        return true;
    case OP_CHECKED:
        if (!is_below(e->number, v->g->faults.count))
            return error_set(v->err, "there is no fault %d", e->number);
        return true;
    default:
        return true;
    }
}

static void note_accumulators_needed(struct verifier *v, expr e)
{
    int needed = e->op == OP_ACC ? e->number + 1 : 0;
    for (int i = 0; i < e->count; i++) {
        const int by_arg = expr_map_get(&v->accumulators_needed, e->args[i]);
        needed = by_arg > needed ? by_arg : needed;
    }
    expr_map_put(&v->accumulators_needed, e, needed);
}

bool verify_parts(struct verifier *v)
{
    const struct expr_list parts = node_parts_briefly(v->g, v->node);
    for (int i = 0; i < parts.count; i++) {
        const expr e = parts.items[i];
        if (!verify_reference(v, e))
            return false;
        if (!is_well_typed(e))
            return error_set(v->err, "%s has the wrong operands", op_name(e->op));
        if (e->has & HAS_ACC)
            note_accumulators_needed(v, e);
    }
    return true;
}
