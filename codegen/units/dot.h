/* The dot product of two words, each of four bytes or of two halves. Most GPUs do the first in one
 * instruction, also those without a matrix unit, and AMD's do the second too. Each vendor spells it
 * differently, so the source has all the spellings behind guards, and plain arithmetic for the
 * other devices. One plan then serves them all, though for halves that arithmetic is slower than
 * floats. */
#ifndef CODEGEN_UNITS_DOT_H
#define CODEGEN_UNITS_DOT_H

#include "codegen/source/kernel.h"

/* Defines a function `(uint a, uint b, sum)` for the kernel, and gives its name. It returns the sum
 * plus the products of the elements of `a` and `b`. Either both types are f16, and the sum is a
 * float, or each is i8 or u8, and the sum is an int that may wrap. */
const char *use_dot_product(struct kernel *k, enum dtype a, enum dtype b);

#endif
