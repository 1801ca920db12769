#include "frontend/files/packing.h"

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
    if (dtype_bits(type) == 6)
        return expr_ceil_div(g, expr_scale(g, count, 3), expr_index(g, 4));
    return expr_ceil_div(g, count, elements_per_byte(g, type));
}

/* No integer has six bits to cast from. Its sign aside, a 6-bit float has the bits of a
 * float8 that is this many times smaller. */
static double float8_ratio(enum dtype type, enum dtype *float8)
{
    *float8 = type == TYPE_F6E2M3 ? TYPE_F8E4M3FN : TYPE_F8E5M2;
    return 1 << (dtype_format(*float8)->bias - dtype_format(type)->bias);
}

expr shift_by(struct graph *g, enum expr_op how, expr x, expr places)
{
    return expr_binary(g, how, x, expr_cast(g, x->type, places));
}

/* The five low bits of `code` stay, and its bit `from` moves to `to`. */
static expr move_sign(struct graph *g, expr code, int from, int to)
{
    const expr sign = expr_and(g, shift_by(g, OP_SHIFT_RIGHT, code, expr_index(g, from)),
                               expr_number(g, code->type, 1));
    return expr_or(g, expr_and(g, code, expr_number(g, code->type, 31)),
                   shift_by(g, OP_SHIFT_LEFT, sign, expr_index(g, to)));
}

/* The eight bits from bit `first` on, of two neighbours of `width` bits, which are u32. */
static expr straddle(struct graph *g, expr low, expr high, int width, expr first)
{
    const expr both = expr_or(g, low, shift_by(g, OP_SHIFT_LEFT, high, expr_index(g, width)));
    return expr_cast(g, TYPE_U8, shift_by(g, OP_SHIFT_RIGHT, both, first));
}

static expr load_float6(struct graph *g, struct value *bytes, enum dtype type, expr number)
{
    const expr start = expr_scale(g, number, 6);
    const expr eight = expr_index(g, 8);
    const expr first = expr_floor_div(g, start, eight);
    const expr last = expr_floor_div(g, expr_offset(g, start, 5), eight);
    const expr low = expr_cast(g, TYPE_U32, expr_load(g, bytes, &first));
    const expr high = expr_cast(g, TYPE_U32, expr_load(g, bytes, &last));
    const expr code = straddle(g, low, high, 8, expr_floor_mod(g, start, eight));
    enum dtype float8 = type;
    const expr ratio = expr_number(g, TYPE_F32, float8_ratio(type, &float8));
    const expr small = expr_cast(g, TYPE_F32, expr_bitcast(g, float8, move_sign(g, code, 5, 7)));
    return expr_cast(g, type, expr_mul(g, small, ratio));
}

static struct value *unpack(struct graph *g, struct value *bytes, enum dtype type,
                            const struct shape *shape)
{
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, shape);
    const expr number = shape_flatten(g, shape, position.at);
    if (dtype_bits(type) == 6)
        return node_store(g, map, shape, position.at, load_float6(g, bytes, type, number));
    const expr byte = expr_load(g, bytes, (expr[]){packed_byte(g, type, number)});
    return node_store(g, map, shape, position.at, unpack_element(g, type, byte, number));
}

/* The bits of an element, as u8; 0 beyond the last. */
static expr load_code(struct graph *g, struct value *x, expr number)
{
    const expr element = expr_load(g, x, shape_unflatten(g, &x->shape, number).at);
    expr code = NULL;
    if (dtype_bits(x->type) == 6) {
        enum dtype float8 = x->type;
        const expr ratio = expr_number(g, TYPE_F32, 1 / float8_ratio(x->type, &float8));
        const expr small =
            expr_cast(g, float8, expr_mul(g, expr_cast(g, TYPE_F32, element), ratio));
        code = move_sign(g, expr_bitcast(g, TYPE_U8, small), 7, 5);
    } else {
        code = expr_cast(g, TYPE_U8, expr_bitcast(g, unsigned_type(x->type), element));
    }
    return expr_select(g, expr_less(g, number, shape_size(g, &x->shape)), code,
                       expr_number(g, TYPE_U8, 0));
}

static expr pack_byte(struct graph *g, struct value *x, expr place)
{
    if (dtype_bits(x->type) == 6) {
        const expr start = expr_scale(g, place, 8);
        const expr first = expr_floor_div(g, start, expr_index(g, 6));
        const expr low = expr_cast(g, TYPE_U32, load_code(g, x, first));
        const expr high = expr_cast(g, TYPE_U32, load_code(g, x, expr_offset(g, first, 1)));
        return straddle(g, low, high, 6, expr_floor_mod(g, start, expr_index(g, 6)));
    }
    expr byte = expr_number(g, TYPE_U8, 0);
    for (int slot = 0; slot < 8 / dtype_bits(x->type); slot++) {
        const expr number = expr_offset(g, expr_mul(g, place, elements_per_byte(g, x->type)), slot);
        byte = expr_or(
            g, byte,
            shift_by(g, OP_SHIFT_LEFT, load_code(g, x, number), shift_for(g, x->type, number)));
    }
    return byte;
}

static struct value *pack(struct graph *g, struct value *x)
{
    const struct shape shape = {1, {packed_size(g, x->type, shape_size(g, &x->shape))}};
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, &shape);
    return node_store(g, map, &shape, position.at, pack_byte(g, x, position.at[0]));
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
    const struct shape row = {1, {packed_size(g, type, shape_size(g, shape))}};
    struct value *bytes = graph_add_value(g, TYPE_U8, &row);
    bytes->name = name;
    list_push(g->arena, &g->inputs, ((struct port){name, bytes, *shape, type, NULL}));
    return unpack(g, bytes, type, shape);
}

void add_output(struct graph *g, const char *name, struct value *value)
{
    if (dtype_bits(value->type) >= 8)
        graph_add_output(g, name, value);
    else
        list_push(g->arena, &g->outputs,
                  ((struct port){name, pack(g, value), value->shape, value->type, NULL}));
}
