/* The layout is that of CUTLASS's mixed-input GEMM. Along k, each 16 bytes are four words, one for
 * each lane of a tensor core's operand. The lanes take turns at pairs of weights, and a word has
 * the first of each of its pairs in its low half and the second in its high half. For sm80, as many
 * columns as a half has fields also take turns, at 64 weights each.
 *
 * A mixture has gigabytes of these, which are too many to leave to the folding of constants. */
#include "frontend/ops/common/cuda_weights.h"

#include "base/parallel.h"
#include "frontend/lowering/lowering.h"

#include <string.h>

enum {
    TURN = 64,
    LANES = 4,
    HALF_BITS = 16,
    GROUP_BYTES = 16
};

struct restoration {
    const uint8_t *from;
    uint8_t *to;
    size_t mixed; /* the columns that take turns */
    size_t turn_bytes;
    size_t column_bytes;
    /* What each byte of a group, by its place and value, adds to the restored group. */
    uint64_t parts[GROUP_BYTES][UINT8_MAX + 1][2];
};

static void tabulate_parts(struct restoration *r, int bits)
{
    const int pairs = HALF_BITS / bits;
    for (int k = 0; k < GROUP_BYTES * 8 / bits; k++) {
        const int half = k % (2 * LANES);
        const int bit = (half * pairs + k / (2 * LANES)) * bits;
        for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
            const unsigned code = byte >> bit % 8 & ((1U << bits) - 1);
            ((uint8_t *)r->parts[bit / 8][byte])[k * bits / 8] |= (uint8_t)(code << k * bits % 8);
        }
    }
}

static void restore_range(void *restoration, size_t first, size_t end)
{
    const struct restoration *r = restoration;
    for (size_t at = first; at < end; at += r->turn_bytes) {
        const size_t column = at / r->column_bytes;
        const size_t rival = column % r->mixed;
        const uint8_t *turn = r->from + (column - rival) * r->column_bytes +
                              at % r->column_bytes * r->mixed + rival * r->turn_bytes;
        for (size_t start = 0; start < r->turn_bytes; start += GROUP_BYTES) {
            uint64_t group[2] = {0};
            for (size_t i = 0; i < GROUP_BYTES; i++) {
                group[0] |= r->parts[i][turn[start + i]][0];
                group[1] |= r->parts[i][turn[start + i]][1];
            }
            memcpy(r->to + at + start, group, GROUP_BYTES);
        }
    }
}

struct value *restore_weight_order(struct op *op, struct value *bytes, enum cuda_layout layout,
                                   enum dtype type, expr depth)
{
    struct graph *g = op->g;
    const int bits = dtype_bits(type);
    if (!bytes->data || !expr_is_const(depth))
        op_refuse_unknown(op, bytes, "a weight that is prepacked for CUDA");
    const size_t size = constant_bytes(bytes);
    const size_t mixed = layout == LAYOUT_SM80 ? (size_t)(HALF_BITS / bits) : 1;
    const size_t column_bytes = (size_t)depth->min / 8 * (size_t)bits;
    if (depth->min < TURN || depth->min % TURN != 0 || size % (mixed * column_bytes) != 0)
        op_refuse(op, "weights that are prepacked for CUDA must fill tiles of %d by %zu", TURN,
                  mixed);
    /* All the forms of the model share one copy. */
    const uint64_t key[] = {(uintptr_t)bytes->data, size, column_bytes, mixed, (uint64_t)bits};
    bool is_new = false;
    uint8_t *restored =
        memo_lookup(g->arena, op->lowering->decoded, key, sizeof key, size + 1, &is_new);
    if (is_new) {
        struct restoration *r = arena_alloc(g->arena, sizeof *r);
        r->from = bytes->data;
        r->to = restored;
        r->mixed = mixed;
        r->turn_bytes = (size_t)bits * (TURN / 8);
        r->column_bytes = column_bytes;
        tabulate_parts(r, bits);
        split_in_parallel(g->arena, size, restore_range, r);
        op->lowering->memory_limit += size;
    }
    return graph_add_constant(g, TYPE_U8, &bytes->shape, restored);
}
