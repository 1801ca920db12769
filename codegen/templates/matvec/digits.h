/* Products of floats with 4-bit weights on AVX2, where turning each weight into a float costs far
 * more than multiplying it. Instead, a block of the row becomes 23-bit integers times a power of
 * two, in three digits of a byte each. pmaddubsw multiplies those by 32 weights at once, exactly.
 *
 * The only error is the rounding of the row, by at most 2^-22 of the block's peak. A block keeps to
 * floats if that peak is an outlier, is not finite, or is near an end of the floats' range. */
#ifndef CODEGEN_TEMPLATES_MATVEC_DIGITS_H
#define CODEGEN_TEMPLATES_MATVEC_DIGITS_H

#include "codegen/tile/fields.h"

enum {
    DIGITS_BLOCK = 32,
    DIGITS_WIDTH = 8,
    DIGITS_RUN = 16, /* columns whose bytes lie side by side */
    DIGITS_VECTORS = 2 * DIGITS_RUN / DIGITS_WIDTH
};

/* Weights that are `field` - `zero`, in bytes that hold two steps along k of one column. */
struct nibbles {
    struct field field;
    expr zero;
    int64_t stride; /* from a column's byte to its next */
};

/* False unless `unscaled` is such weights, with one zero point in a block, in runs along n. */
bool find_nibbles(struct graph *g, const struct contraction *c, expr unscaled,
                  struct nibbles *found);

/* Defines these for the kernel:
 *
 *     bool split_block(block_digits *d, const float8 row[4])
 *         False if the block must keep to floats, as all do without AVX2.
 *     void multiply_block(float8 sums[4], d, left, right, stride, sign)
 *         Multiplies two runs of columns, whose zero points `sums` holds at first.
 *         `sign` is field_sign_bit(). */
void define_digits(struct kernel *k);

#endif
