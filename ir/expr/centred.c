#include "ir/centred.h"

#include <string.h>

enum {
    TOP_BIT = 128
};

expr literal_if_uniform(struct graph *g, expr load)
{
    if (load->op != OP_LOAD || !load->source->data || (load->has & HAS_CHECK))
        return load;
    const char *data = load->source->data;
    const size_t size = dtype_size(load->type);
    const size_t bytes = constant_bytes(load->source);
    if (bytes == 0 || memcmp(data, data + size, bytes - size) != 0)
        return load;
    return expr_const(g, load->type, scalar_load(load->type, data, 0));
}

static expr byte_behind(expr e)
{
    return e->op == OP_CAST && dtype_is_byte(e->args[0]->type) ? e->args[0] : NULL;
}

/* Such as the zero points of several products that have been merged. */
static bool loads_only_bytes(struct graph *g, expr e, enum dtype type)
{
    if (e->op != OP_LOAD || e->type != TYPE_I32 || !e->source->data)
        return false;
    const int32_t *numbers = e->source->data;
    const int64_t count = shape_size(g, &e->source->shape)->max;
    for (int64_t i = 0; i < count; i++) {
        if (numbers[i] < dtype_lowest(type).i || numbers[i] > dtype_highest(type).i)
            return false;
    }
    return true;
}

expr as_zero_point(struct graph *g, expr e, enum dtype type)
{
    if (loads_only_bytes(g, e, type))
        return literal_if_uniform(g, e);
    if (byte_behind(e) && byte_behind(e)->type == type)
        return expr_cast(g, TYPE_I32, literal_if_uniform(g, byte_behind(e)));
    if (!expr_is_const(e) || expr_cast(g, e->type, expr_cast(g, type, e)) != e)
        return NULL;
    return expr_cast(g, TYPE_I32, e);
}

static bool is_guard(expr condition)
{
    return !(condition->has & (HAS_LOAD | HAS_ACC | HAS_CHECK));
}

bool as_centred(struct graph *g, expr e, struct centred *c)
{
    if (e->type != TYPE_I32 && e->type != TYPE_F32)
        return false;
    *c = (struct centred){.guard = expr_bool(g, true)};
    for (; e->op == OP_SELECT && expr_is(e->args[2], 0); e = e->args[1]) {
        if (!is_guard(e->args[0]))
            return false;
        c->guard = expr_and(g, c->guard, e->args[0]);
    }
    c->byte = byte_behind(e->op == OP_SUB ? e->args[0] : e);
    if (!c->byte)
        return false;
    c->zero =
        e->op == OP_SUB ? as_zero_point(g, e->args[1], c->byte->type) : expr_number(g, TYPE_I32, 0);
    expr padded = c->byte;
    if (padded->op == OP_SELECT && expr_cast(g, TYPE_I32, padded->args[2]) == c->zero &&
        is_guard(padded->args[0])) {
        c->guard = expr_and(g, c->guard, padded->args[0]);
        c->byte = padded->args[1];
    }
    /* A zero point is also read outside the guard. */
    return c->zero && !(c->zero->vars & c->guard->vars);
}

expr centred_element(struct graph *g, const struct centred *c)
{
    expr difference = expr_sub(g, expr_cast(g, TYPE_I32, c->byte), c->zero);
    return expr_select(g, c->guard, difference, expr_number(g, TYPE_I32, 0));
}

bool has_centred_operands(struct graph *g, const struct node *node, struct centred operands[2])
{
    const struct accumulator *sum = node->accumulators.items;
    return node->kind == NODE_CONTRACT && sum->term->type == TYPE_I32 &&
           as_centred(g, sum->term, &operands[0]) && as_centred(g, sum->factor, &operands[1]) &&
           !((operands[0].zero->vars | operands[1].zero->vars) & node->inner);
}

static int top_bit(enum dtype type)
{
    return type == TYPE_U8 ? TOP_BIT : -TOP_BIT;
}

expr unflipped(expr byte)
{
    if (byte->op != OP_CAST || !dtype_is_byte(byte->type))
        return NULL;
    expr x = byte->args[0];
    const bool flips =
        x->op == OP_XOR && dtype_is_byte(x->type) && expr_is(x->args[1], top_bit(x->type));
    return flips ? x->args[0] : NULL;
}

expr flip_sign(struct graph *g, expr byte)
{
    if (unflipped(byte))
        return unflipped(byte);
    expr flipped = expr_binary(g, OP_XOR, byte, expr_number(g, byte->type, top_bit(byte->type)));
    return expr_cast(g, byte->type == TYPE_U8 ? TYPE_I8 : TYPE_U8, flipped);
}

struct centred with_flipped_sign(struct graph *g, struct centred c)
{
    c.zero = expr_cast(g, TYPE_I32, flip_sign(g, expr_cast(g, c.byte->type, c.zero)));
    c.byte = flip_sign(g, c.byte);
    return c;
}

bool flipping_cancels_zero(const struct centred *c)
{
    return expr_is(c->zero, top_bit(c->byte->type));
}
