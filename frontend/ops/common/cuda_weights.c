/* The layout is that of CUTLASS's mixed-input GEMM. Along k, each 16 bytes are four words, one for
 * each lane of a tensor core's operand. The lanes take turns at pairs of weights, and a word has the
 * first of each of its pairs in its low half and the second in its high half. For sm80, as many
 * columns as a half has fields also take turns, at 64 weights each. */
#include "frontend/ops/common/cuda_weights.h"

#include "frontend/files/packing.h"

enum {
    TURN = 64,
    LANES = 4,
    HALF_BITS = 16
};

static expr digit(struct graph *g, expr x, int stride, int count)
{
    return expr_floor_mod(g, expr_floor_div(g, x, expr_index(g, stride)), expr_index(g, count));
}

/* The field of a turn that holds its weight number `k`. */
static expr field_in_turn(struct graph *g, expr k, int pairs)
{
    const int group = 2 * LANES * pairs;
    const expr word = expr_add(g, expr_scale(g, digit(g, k, group, TURN / group), LANES),
                               digit(g, k, 2, LANES));
    const expr half = expr_add(g, expr_scale(g, word, 2), digit(g, k, 1, 2));
    return expr_add(g, expr_scale(g, half, pairs), digit(g, k, 2 * LANES, pairs));
}

struct value *restore_weight_order(struct op *op, struct value *bytes, enum cuda_layout layout,
                                   enum dtype type, expr depth)
{
    struct graph *g = op->g;
    const int bits = dtype_bits(type);
    const expr mixed = expr_index(g, layout == LAYOUT_SM80 ? HALF_BITS / bits : 1);
    const expr turn_bytes = packed_size(g, type, expr_index(g, TURN));
    const expr turns = op_divide_exactly(op, depth, expr_index(g, TURN), "the rows of prepacked weights");
    const expr bands =
        op_divide_exactly(op, shape_size(g, &bytes->shape), expr_mul(g, mixed, expr_mul(g, turns, turn_bytes)),
                          "the bytes of prepacked weights");
    const struct shape stored = {4, {bands, turns, mixed, turn_bytes}};
    const struct nest map = map_begin(op, &(struct shape){4, {bands, mixed, turns, turn_bytes}});
    expr byte = expr_number(g, TYPE_U8, 0);
    for (int i = 0; i < 8 / bits; i++) {
        const expr k = expr_offset(g, expr_scale(g, map.at[3], 8 / bits), i);
        const expr field = field_in_turn(g, k, HALF_BITS / bits);
        const expr at[] = {map.at[0], map.at[2], map.at[1], packed_byte(g, type, field)};
        const expr source = load_flat(g, bytes, shape_flatten(g, &stored, at));
        const expr code = expr_cast(g, TYPE_U8, unpack_element(g, type, source, field));
        byte = expr_or(g, byte, shift_by(g, OP_SHIFT_LEFT, code, expr_index(g, (int64_t)i * bits)));
    }
    return nest_store(g, &map, byte);
}
