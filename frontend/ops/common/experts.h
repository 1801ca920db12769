/* Products in which data chooses each token's matrices, as in a mixture of experts.
 *
 * A token and one of its choices make a pair. The pairs are arranged in tiles, whose rows all meet
 * the same matrix, so that one batched product serves any number of tokens. With few pairs, as in
 * decoding, each is a tile of one row. With many, they are sorted by expert into tall tiles, so
 * that an expert is read once for many tokens. How many tiles that takes depends on the data; there
 * is room for the worst case, and the kernels skip the rows that stay empty. */
#ifndef FRONTEND_OPS_COMMON_EXPERTS_H
#define FRONTEND_OPS_COMMON_EXPERTS_H

#include "frontend/lowering/op.h"

struct tiling {
    struct value *choices;
    expr experts;
    expr is_sorted;
    struct shape shape; /* [tile, row] */
    /* These are empty, and so cost no launch, unless the pairs are sorted. */
    struct value *tile_experts;
    struct value *tile_fills; /* the rows in use; may be out of range either way */
    struct value *pair_slots; /* a slot is a row's offset among those of all tiles */
    struct value *slot_pairs;
};

/* `choices` is [token, choice], of i32 from 0 up to `experts`. */
struct tiling tile_by_expert(struct op *op, struct value *choices, expr experts);
/* From [token, feature] to [tile, row, feature]. */
struct value *gather_into_tiles(struct op *op, const struct tiling *tiling, struct value *x);
/* An element of such a tensor, in the row of a token's choice. */
expr load_from_tiles(struct graph *g, const struct tiling *tiling, struct value *x, expr token,
                     expr choice, expr feature);

/* The product of [tile, row, feature] with each tile's matrix. */
struct expert_product {
    struct nest nest;
    struct value *x;
    expr expert;
    expr column;
    expr k;
};

struct expert_product expert_product_begin(struct op *op, const struct tiling *tiling,
                                           struct value *x, expr columns);
/* `weight` is the element at the product's expert, column and k. `bias` is [expert, column], or
 * NULL. */
struct value *expert_product_store(struct op *op, const struct tiling *tiling,
                                   const struct expert_product *product, expr weight,
                                   struct value *bias);

#endif
