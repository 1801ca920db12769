/* Rounds a float to a byte with no conversion, since GPUs convert at a fraction of their usual
 * rate. Floats near 1.5 * 2^23 are whole numbers, so adding that rounds to even, and leaves the
 * result in the low bits. */
#ifndef IR_ROUNDING_H
#define IR_ROUNDING_H

#include "ir/graph.h"

/* Stands for round(real / unit) + zero, limited to low..high. A NaN gives `low`. */
struct rounding {
    expr real;
    double unit; /* a power of two */
    expr zero;   /* i32 */
    enum dtype type;
    int64_t low; /* within the type */
    int64_t high;
};

/* With a unit of 1, and the type's whole range. */
struct rounding rounding_to(enum dtype type, expr real, expr zero);
expr rounded_byte(struct graph *g, const struct rounding *r);
/* The inverse, for a literal zero point. */
bool as_rounding(struct graph *g, expr byte, struct rounding *r);
/* Has it limit its result to that range too. */
void limit_rounding(struct rounding *r, int64_t low, int64_t high);

#endif
