/* The dot product of four bytes, which most GPUs do in one instruction, also those without a matrix
 * unit. Each vendor spells it differently, so the source has all the spellings behind guards, and
 * plain arithmetic for the other devices. One plan then serves them all. */
#ifndef CODEGEN_UNITS_DOT_H
#define CODEGEN_UNITS_DOT_H

#include "codegen/source/kernel.h"

enum {
    DOT_BYTES = 4
};

/* Defines a function `int (uint a, uint b, int sum)` for the kernel, and gives its name. It adds
 * the products of the bytes of `a` and `b` to the sum, which may wrap. Each type is i8 or u8. */
const char *use_dot_product(struct kernel *k, enum dtype a, enum dtype b);

#endif
