/* How an operand of a matrix instruction lies in local memory, and how its fragments are loaded
 * from there. A fast load takes the tile as it is fetched. Otherwise k always runs along the tile's
 * rows, so that each lane finds its values in whole vectors. */
#ifndef CODEGEN_UNITS_FRAGMENTS_H
#define CODEGEN_UNITS_FRAGMENTS_H

#include "codegen/units/mma.h"

static inline bool loads_by_lane(const struct mma *mma)
{
    return !mma->load && !mma->main_loop;
}

/* Fragments of an operand, for `rows` consecutive rows, one after another in a private array. */
struct fragments {
    const char *array;
    const struct fragment_layout *layout; /* the instruction's `a` or `b` */
    int rows;                             /* a multiple of loaded_rows() */
    const struct shared_tile *tile;
    bool is_transposed; /* k runs down the tile's columns, not along its rows */
};

/* Below, `is_across_k` says that the operand is fetched in vectors that have only one k. */

/* If so, the tile is transposed, and holds the operand's rows in their own order. */
static inline bool is_transposed_on_load(const struct mma *mma, bool is_across_k)
{
    return is_across_k && !loads_by_lane(mma);
}

/* The tile, without its start, for so many rows and k of the operand. */
struct shared_tile fragment_tile(const struct mma *mma, bool is_across_k, int rows, int depth);
/* Completes the tile of a stage, which has its type, and says how that is filled and read.
 * For operand B, a `run` other than 0 orders the rows as column_in_runs() does. */
void stage_fragments(struct stage *stage, const struct mma *mma, struct fragments *f,
                     bool is_across_k, int run);

/* Declares the array, and loads the fragments that start at that row and k of the operand. */
void load_fragments(const struct subgroup *s, const struct fragments *f, expr row, expr depth);

#endif
