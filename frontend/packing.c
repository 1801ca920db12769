#include "frontend/packing.h"

/* Constants up to this size are unpacked at once, so that lowerings can read their data. */
enum {
    MAX_UNPACKED_ELEMENTS = 1024
};

static expr elements_per_byte(struct graph *g, enum dtype type)
{
    return expr_index(g, 8 / dtype_bits(type));
}

static enum dtype unsigned_type(enum dtype type)
{
    if (dtype_bits(type) == 8)
        return TYPE_U8;
    return dtype_bits(type) == 4 ? TYPE_U4 : TYPE_U2;
}

static expr shift_for(struct graph *g, enum dtype type, expr number)
{
    const expr slot = expr_floor_mod(g, number, elements_per_byte(g, type));
    return expr_cast(g, TYPE_U8, expr_scale(g, slot, dtype_bits(type)));
}

expr packed_byte(struct graph *g, enum dtype type, expr number)
{
    return expr_floor_div(g, number, elements_per_byte(g, type));
}

expr unpack_element(struct graph *g, enum dtype type, expr byte, expr number)
{
    const expr shifted = expr_binary(g, OP_SHIFT_RIGHT, byte, shift_for(g, type, number));
    if (dtype_is_float(type))
        return expr_bitcast(g, type, expr_cast(g, unsigned_type(type), shifted));
    return expr_cast(g, type, shifted);
}

expr packed_size(struct graph *g, enum dtype type, expr count)
{
    return expr_ceil_div(g, count, elements_per_byte(g, type));
}

static struct value *unpack(struct graph *g, struct value *bytes, enum dtype type,
                            const struct shape *shape)
{
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, shape);
    const expr number = shape_flatten(g, shape, position.at);
    const expr byte = expr_load(g, bytes, (expr[]){packed_byte(g, type, number)});
    return node_store(g, map, shape, position.at, unpack_element(g, type, byte, number));
}

/* The bits beyond the last element are zero. */
static struct value *pack(struct graph *g, struct value *x)
{
    const expr count = shape_size(g, &x->shape);
    const struct shape shape = {1, {packed_size(g, x->type, count)}};
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, &shape);
    const expr first = expr_mul(g, position.at[0], elements_per_byte(g, x->type));
    const expr zero = expr_number(g, TYPE_U8, 0);
    expr byte = zero;
    for (int slot = 0; slot < 8 / dtype_bits(x->type); slot++) {
        const expr number = expr_offset(g, first, slot);
        const expr element = expr_load(g, x, shape_unflatten(g, &x->shape, number).at);
        const expr bits = expr_cast(g, TYPE_U8, expr_bitcast(g, unsigned_type(x->type), element));
        const expr placed = expr_binary(g, OP_SHIFT_LEFT, bits, shift_for(g, x->type, number));
        byte = expr_or(g, byte, expr_select(g, expr_less(g, number, count), placed, zero));
    }
    return node_store(g, map, &shape, position.at, byte);
}

struct value *add_constant(struct graph *g, enum dtype type, const struct shape *shape,
                           const void *data)
{
    if (dtype_bits(type) >= 8)
        return graph_add_constant(g, type, shape, data);
    const expr count = shape_size(g, shape);
    if (count->max > MAX_UNPACKED_ELEMENTS) {
        const struct shape row = {1, {packed_size(g, type, count)}};
        return unpack(g, graph_add_constant(g, TYPE_U8, &row, data), type, shape);
    }
    void *elements = arena_alloc(g->arena, (size_t)count->max);
    for (int64_t i = 0; i < count->max; i++)
        scalar_store(type, elements, i, scalar_load_packed(type, data, i));
    return graph_add_constant(g, type, shape, elements);
}

struct value *add_input(struct graph *g, const char *name, enum dtype type,
                        const struct shape *shape)
{
    if (dtype_bits(type) >= 8)
        return graph_add_input(g, name, type, shape);
    const expr size = packed_size(g, type, shape_size(g, shape));
    return unpack(g, graph_add_packed_input(g, name, size, type, shape), type, shape);
}

void add_output(struct graph *g, const char *name, struct value *value)
{
    if (dtype_bits(value->type) >= 8)
        graph_add_output(g, name, value);
    else
        graph_add_packed_output(g, name, pack(g, value), value->type, &value->shape);
}
