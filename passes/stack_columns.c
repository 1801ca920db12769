#include "passes/stack_columns.h"

#include "ir/address.h"

#include <string.h>

static bool is_same_for_all(const struct stack *s, const expr *each)
{
    for (int i = 0; i < s->count; i++) {
        if (each[i] != each[0] || (each[i]->vars & s->column->vars))
            return false;
    }
    return true;
}

static bool is_column_constant(const struct stack *s, expr e)
{
    return expr_is_const(e) || (!(e->vars & ~s->column->vars) && e->type != TYPE_INDEX &&
                                reads_only_constants(s->g, e));
}

static bool are_column_constants(const struct stack *s, const expr *each)
{
    for (int i = 0; i < s->count; i++) {
        if (!is_column_constant(s, each[i]) || each[i]->type != each[0]->type)
            return false;
    }
    return each[0]->type != TYPE_INDEX;
}

expr select_by_column(const struct stack *s, const expr *each)
{
    struct graph *g = s->g;
    expr result = each[s->count - 1];
    expr end = s->column->extent;
    for (int i = s->count - 2; i >= 0; i--) {
        end = expr_sub(g, end, s->own[i + 1]->extent);
        if (each[i] != each[i + 1])
            result = expr_select(g, expr_less(g, s->column, end), each[i], result);
    }
    return result;
}

static expr stack_vectors(const struct stack *s, const expr *each)
{
    struct graph *g = s->g;
    if (s->is_trial)
        return each[0];
    struct node *map = node_create(g, NODE_MAP);
    const struct shape shape = {1, {s->column->extent}};
    struct stack in_map = *s;
    in_map.column = node_add_outer(g, map, shape.dims[0]);
    expr pieces[MAX_STACKED];
    expr own = in_map.column;
    for (int i = 0; i < s->count; i++) {
        pieces[i] = expr_replace(g, each[i], s->own[i], own);
        own = expr_sub(g, own, s->own[i]->extent);
    }
    struct value *vector =
        node_store(g, map, &shape, &in_map.column, select_by_column(&in_map, pieces));
    return expr_load(g, vector, &s->column);
}

/* Whether both tensors lie alike, with their columns as the leading digit of dimension `dim`. */
static bool can_be_joined(const struct stack *s, const expr *each, int i, int dim)
{
    struct graph *g = s->g;
    const struct value *first = each[0]->source;
    const struct value *other = each[i]->source;
    if (!other->data || s->usage[other->id].readers != 1 || other->shape.rank != first->shape.rank)
        return false;
    for (int d = 0; d < first->shape.rank; d++) {
        const expr index[] = {each[0]->args[d], each[i]->args[d]};
        if (d != dim && (index[0] != index[1] || (index[0]->vars & s->column->vars) ||
                         first->shape.dims[d] != other->shape.dims[d]))
            return false;
    }
    expr stride = address_stride(g, each[0]->args[dim], s->own[0]);
    return stride && other->shape.dims[dim] == expr_mul(g, stride, s->own[i]->extent) &&
           expr_sub(g, each[0]->args[dim], expr_mul(g, stride, s->own[0])) ==
               expr_sub(g, each[i]->args[dim], expr_mul(g, stride, s->own[i]));
}

static struct value *join_tensors(const struct stack *s, const expr *each, int dim)
{
    struct graph *g = s->g;
    const enum dtype type = each[0]->type;
    struct shape shape = each[0]->source->shape;
    for (int i = 1; i < s->count; i++)
        shape.dims[dim] = expr_add(g, shape.dims[dim], each[i]->source->shape.dims[dim]);
    struct shape outer = shape;
    outer.rank = dim;
    const size_t rows = (size_t)shape_size(g, &outer)->max;
    size_t row_bytes[MAX_STACKED];
    for (int i = 0; i < s->count; i++)
        row_bytes[i] = (size_t)static_bytes(g, each[i]->source) / rows;
    char *data = arena_array(g->arena, (size_t)shape_size(g, &shape)->max, dtype_size(type));
    char *next = data;
    for (size_t row = 0; row < rows; row++) {
        for (int i = 0; i < s->count; i++) {
            memcpy(next, (const char *)each[i]->source->data + row * row_bytes[i], row_bytes[i]);
            next += row_bytes[i];
        }
    }
    return graph_add_constant(g, type, &shape, data);
}

static expr stack_loads(const struct stack *s, const expr *each)
{
    struct graph *g = s->g;
    int dim = each[0]->count - 1;
    while (dim >= 0 && !(each[0]->args[dim]->vars & s->column->vars))
        dim--;
    for (int i = 0; i < s->count; i++) {
        if (dim < 0 || !can_be_joined(s, each, i, dim) || static_bytes(g, each[i]->source) == 0)
            return NULL;
    }
    if (s->is_trial)
        return each[0];
    struct position index;
    for (int d = 0; d < each[0]->count; d++)
        index.at[d] = expr_replace(g, each[0]->args[d], s->own[0], s->column);
    return expr_load(g, join_tensors(s, each, dim), index.at);
}

static expr stack_operations(const struct stack *s, const expr *each)
{
    for (int i = 0; i < s->count; i++) {
        if (each[i]->op != each[0]->op || each[i]->type != each[0]->type ||
            each[i]->type == TYPE_INDEX || each[i]->count != each[0]->count)
            return NULL;
    }
    if (each[0]->op == OP_LOAD)
        return stack_loads(s, each);
    expr args[3];
    for (int a = 0; a < each[0]->count; a++) {
        expr theirs[MAX_STACKED] = {0};
        for (int i = 0; i < s->count; i++)
            theirs[i] = each[i]->args[a];
        args[a] = stack_columns(s, theirs);
        if (!args[a])
            return NULL;
    }
    return s->is_trial ? each[0] : expr_rebuild(s->g, each[0], args);
}

/* Which operand is a column constant that could be the operator's identity; -1 if neither. */
static int constant_side(const struct stack *s, expr e)
{
    const bool commutes = e->op == OP_ADD || e->op == OP_MUL;
    if ((!dtype_is_float(e->type) && e->type != TYPE_I32) ||
        (!commutes && e->op != OP_SUB && e->op != OP_DIV))
        return -1;
    if (is_column_constant(s, e->args[1]))
        return 1;
    return commutes && is_column_constant(s, e->args[0]) ? 0 : -1;
}

static int count_constant_steps(const struct stack *s, expr e)
{
    const int side = constant_side(s, e);
    return side < 0 ? 0 : 1 + count_constant_steps(s, e->args[1 - side]);
}

/* Takes a bias or a scale off those that end with it. The others get one that changes nothing. */
static expr stack_last_step(const struct stack *s, const expr *each, enum expr_op op)
{
    const double identity = op == OP_ADD ? -0.0 : (op == OP_MUL || op == OP_DIV);
    expr rests[MAX_STACKED];
    expr constants[MAX_STACKED];
    for (int i = 0; i < s->count; i++) {
        const int side = each[i]->op == op ? constant_side(s, each[i]) : -1;
        rests[i] = side < 0 ? each[i] : each[i]->args[1 - side];
        constants[i] = side < 0 ? expr_number(s->g, each[i]->type, identity) : each[i]->args[side];
    }
    expr rest = stack_columns(s, rests);
    expr constant = rest ? stack_columns(s, constants) : NULL;
    return constant ? expr_binary(s->g, op, rest, constant) : NULL;
}

expr stack_columns(const struct stack *s, const expr *each)
{
    if (is_same_for_all(s, each))
        return each[0];
    if (are_column_constants(s, each))
        return stack_vectors(s, each);
    expr longest = each[0];
    for (int i = 0; i < s->count; i++) {
        if (each[i]->type != each[0]->type)
            return NULL;
        if (count_constant_steps(s, each[i]) > count_constant_steps(s, longest))
            longest = each[i];
    }
    if (constant_side(s, longest) >= 0)
        return stack_last_step(s, each, longest->op);
    return each[0]->count > 0 ? stack_operations(s, each) : NULL;
}
