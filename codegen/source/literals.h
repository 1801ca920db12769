/* Finds the literals of a finished kernel that could be arguments at no cost in speed: floats other
 * than divisors, the operands of integer arithmetic on data, and the constant that is added last to
 * an address in global memory. So a quantised layer's scales and zero points are no part of its
 * kernel. */
#ifndef CODEGEN_SOURCE_LITERALS_H
#define CODEGEN_SOURCE_LITERALS_H

#include "codegen/source/kernel.h"

enum literal_kind {
    LITERAL_OFFSET,
    LITERAL_FLOAT,
    LITERAL_INTEGER
};

struct literal {
    const char *text; /* within the launch's body */
    int length;
    enum literal_kind kind;
    int32_t number; /* of a float, its bits */
};

struct literal_list LIST_OF(struct literal);

/* Returns the kernel's outline, which is equal for kernels that differ only in such literals. */
const char *find_literals(struct arena *arena, const struct launch *launch,
                          struct literal_list *literals);
/* A copy whose text has `count` further int parameters. Each literal has the number of one in
 * `argument_of`, or -1. An offset is added to that argument, and the others are replaced by it.
 */
struct launch replace_literals(struct arena *arena, const struct launch *launch,
                               const struct literal_list *literals, const int *argument_of,
                               int count);

#endif
