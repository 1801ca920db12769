/* Finds the literals of a finished kernel that could be arguments at no cost in speed: a float that
 * is added or multiplied, and the constant that is added last to an address in global memory. */
#ifndef CODEGEN_SOURCE_LITERALS_H
#define CODEGEN_SOURCE_LITERALS_H

#include "codegen/source/kernel.h"

struct literal {
    const char *text; /* within the launch's body */
    int length;
    bool is_float;
    int32_t number; /* an offset, or a float's bits */
};

struct literal_list LIST_OF(struct literal);

/* Returns the kernel's outline, which is equal for kernels that differ only in such literals. */
const char *find_literals(struct arena *arena, const struct launch *launch,
                          struct literal_list *literals);
/* A copy whose text has `count` further int parameters. Each literal has the number of one in
 * `argument_of`, or -1. An offset is added to that argument, and a float is replaced by its bits.
 */
struct launch replace_literals(struct arena *arena, const struct launch *launch,
                               const struct literal_list *literals, const int *argument_of,
                               int count);

#endif
