/* Pack and Unpack: small codes in a stream of bits along one axis, low bits first. A group of codes
 * is stored as one number, whose digits they are. */
#include "frontend/files/packing.h"
#include "frontend/lowering/op.h"

enum {
    MAX_GROUP = 62
};

struct packing {
    int axis;
    int64_t radix;
    int group_size;
    int group_bits;
    enum dtype group_type;
    int64_t powers[MAX_GROUP + 1]; /* of the radix */
};

static struct packing read_packing(struct op *op)
{
    struct packing p = {
        .axis = attr_axis(op, -1, op_input(op, 0)->shape.rank), .group_bits = 1, .powers = {1}};
    const int64_t bits = attr_present(op, "bits") ? attr_size(op, "bits", 1, 0) : 0;
    const int64_t size = bits ? 1 : attr_size(op, "group_size", 1, 0);
    if (bits > 8)
        op_refuse(op, "attribute 'bits' must be at most 8");
    p.radix = bits ? 1 << bits : attr_size(op, "radix", 2, 0);
    for (; p.group_size < size; p.group_size++) {
        if (p.radix > 256 || p.powers[p.group_size] > INT64_MAX / p.radix)
            op_refuse(op, "the radix must be at most 256, and a group must fit in an int64");
        p.powers[p.group_size + 1] = p.powers[p.group_size] * p.radix;
    }
    while ((p.powers[size] - 1) >> p.group_bits > 0)
        p.group_bits++;
    p.group_type = p.group_bits < 32 ? TYPE_U32 : TYPE_U64;
    return p;
}

static expr count_groups(struct graph *g, const struct packing *p, expr codes)
{
    return expr_ceil_div(g, codes, expr_index(g, p->group_size));
}

static expr count_words(struct graph *g, const struct packing *p, expr codes, enum dtype word)
{
    return expr_ceil_div(g, expr_scale(g, count_groups(g, p, codes), p->group_bits),
                         expr_index(g, dtype_bits(word)));
}

/* Entry `index` of the row of `x` that `nest` is in, as a group's type; 0 past the row's end. */
static expr load_entry(struct graph *g, const struct packing *p, struct value *x, struct nest nest,
                       expr index)
{
    nest.at[p->axis] = index;
    const expr entry = expr_cast(g, p->group_type, expr_load(g, x, nest.at));
    return zero_unless(g, expr_less(g, index, x->shape.dims[p->axis]), entry);
}

static struct value *join_digits(struct op *op, const struct packing *p, struct value *codes)
{
    struct graph *g = op->g;
    const expr count = count_groups(g, p, codes->shape.dims[p->axis]);
    const struct nest map = map_resized(op, codes, p->axis, count);
    const expr first = expr_scale(g, map.at[p->axis], p->group_size);
    expr group = expr_number(g, p->group_type, 0);
    for (int digit = p->group_size - 1; digit >= 0; digit--)
        group = expr_add(g, times(g, group, (double)p->radix),
                         load_entry(g, p, codes, map, expr_offset(g, first, digit)));
    return nest_store(g, &map, group);
}

static struct value *lower_pack(struct graph *g, struct op *op)
{
    struct value *codes = op_input(op, 0);
    const struct packing p = read_packing(op);
    const enum dtype type = attr_type(op, "output_type", TYPE_U8);
    if (type != TYPE_U8 && type != TYPE_U32)
        op_refuse(op, "attribute 'output_type' must be uint8 or uint32");
    struct value *groups = join_digits(op, &p, codes);
    struct shape shape = codes->shape;
    shape.dims[p.axis] = count_words(g, &p, shape.dims[p.axis], type);
    const struct nest word = nest_begin(op, NODE_REDUCE, &shape);
    const expr bit = node_add_inner(g, word.node, expr_index(g, dtype_bits(type)));
    const expr place = expr_add(g, expr_scale(g, word.at[p.axis], dtype_bits(type)), bit);
    const expr width = expr_index(g, p.group_bits);
    expr term = load_entry(g, &p, groups, word, expr_floor_div(g, place, width));
    term = shift_by(g, OP_SHIFT_RIGHT, term, expr_floor_mod(g, place, width));
    term = shift_by(g, OP_SHIFT_LEFT, expr_and(g, term, number_like(g, term, 1)), bit);
    return nest_store_as(g, &word, type, nest_sum(g, &word, term));
}

/* Group `number` of the row of words, which may straddle several. */
static expr read_group(struct graph *g, const struct packing *p, struct value *words,
                       const struct nest *map, expr number)
{
    const int width = dtype_bits(words->type);
    const expr start = expr_scale(g, number, p->group_bits);
    const expr first = expr_floor_div(g, start, expr_index(g, width));
    const expr skipped = expr_floor_mod(g, start, expr_index(g, width));
    expr group = shift_by(g, OP_SHIFT_RIGHT, load_entry(g, p, words, *map, first), skipped);
    const int most_skipped = width % p->group_bits == 0 ? 0 : width - 1;
    for (int64_t n = 1; n * width < p->group_bits + most_skipped; n++)
        group = expr_or(g, group,
                        shift_by(g, OP_SHIFT_LEFT,
                                 load_entry(g, p, words, *map, expr_offset(g, first, n)),
                                 expr_sub(g, expr_index(g, n * width), skipped)));
    const union scalar mask = {.i = INT64_MAX >> (63 - p->group_bits)};
    return expr_and(g, group, expr_const(g, p->group_type, mask));
}

static struct value *lower_unpack(struct graph *g, struct op *op)
{
    struct value *words = op_input(op, 0);
    const struct packing p = read_packing(op);
    const expr size = expr_index(g, p.group_size);
    struct value *powers = make_vector(g, TYPE_I64, p.group_size, p.powers, TYPE_I64);
    const expr count = op_index(op, 1);
    const struct nest map = map_resized(op, words, p.axis, count);
    op_require(op, expr_equal(g, words->shape.dims[p.axis], count_words(g, &p, count, words->type)),
               "the number of words does not fit the count");
    expr code = read_group(g, &p, words, &map, expr_floor_div(g, map.at[p.axis], size));
    if (p.group_size > 1) {
        code = divide(g, code,
                      expr_load(g, powers, (expr[]){expr_floor_mod(g, map.at[p.axis], size)}));
        code = expr_binary(g, OP_REM, code, number_like(g, code, (double)p.radix));
    }
    return nest_store_as(g, &map, TYPE_U8, code);
}

const struct op_row bit_packing_ops[] = {
    {"Pack", 29, 1, 1, 1 << TYPE_U8, lower_pack, 0},
    {"Unpack", 29, 2, 2, 1 << TYPE_U8 | 1 << TYPE_U32, lower_unpack, 0},
    {0},
};
