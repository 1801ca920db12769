/* Quantised weights are read as they are stored: in whole words, whose fields are then unpacked. */
#ifndef CODEGEN_TILE_FIELDS_H
#define CODEGEN_TILE_FIELDS_H

#include "codegen/lower/contraction.h"

enum {
    WORD_BITS = 32,
    HALF_WORD_BITS = 16 /* so many fit in a mantissa wherever they start */
};

/* Integers that are unpacked from whole words. */
struct field {
    expr value; /* the part of the weights that is one of them as a float; NULL if there are none */
    expr load;
    expr shift;
    int bits;
    bool is_signed;
};

struct weight_layout {
    enum flat_axis axis; /* along which neighbours in memory lie: k, or the operand's own */
    int chunk;           /* elements in one load */
    int width;           /* of the vectors that they make */
    struct field field;
};

/* All zeros unless the float is one such integer. */
struct field as_field(struct graph *g, expr e);
/* The longest chunks that fill words; at most `widest` unless they lie along k. Each is one vector.
 * All zeros if the operand has no such fields. */
struct weight_layout find_words(struct graph *g, const struct contraction *c,
                                const struct operand *operand, int widest);
/* Flipping it makes a signed field count from 0. */
unsigned field_sign_bit(const struct field *field);
/* Whether the float is a zero point that can be subtracted together with field_offsets(). */
bool is_small_whole_number(expr e);

/* The C type of a chunk's words, and those that start at `first`, the address of a byte. */
const char *words_type(struct kernel *k, const struct weight_layout *layout);
const char *emit_words(struct kernel *k, const struct weight_layout *layout, expr first);
void declare_words(struct kernel *k, const struct weight_layout *layout, const char *name,
                   expr first);
/* A vector of what unpack_fields() adds to each lane. */
expr field_offsets(struct kernel *k, struct graph *g, const struct weight_layout *layout);
/* `weights`, with its field taken from the `number`th vector of the words. */
expr unpack_fields(struct kernel *k, struct graph *g, const struct weight_layout *layout,
                   expr weights, expr offsets, const char *words, int number);

#endif
