/* An operand of an integer product: a byte less its zero point, or 0 in the padding. */
#ifndef IR_CENTRED_H
#define IR_CENTRED_H

#include "ir/graph.h"

/* Stands for select(guard, i32(byte) - zero, 0). */
struct centred {
    expr guard; /* `true` if there is no padding */
    expr byte;  /* u8 or i8 */
    expr zero;  /* an i32 within the byte's range */
};

/* False if `e` has another form. It also takes the same arithmetic in f32, which is exact. Zero
 * points that are constant and all equal become one literal. */
bool as_centred(struct graph *g, expr e, struct centred *c);
/* An i32 or f32 as the `zero` of bytes of that type, or NULL unless it is such a byte itself. */
expr as_zero_point(struct graph *g, expr e, enum dtype type);
expr centred_element(struct graph *g, const struct centred *c);
/* Whether both operands of a contraction are centred, on zero points that do not change within a
 * sum. */
bool has_centred_operands(struct graph *g, const struct node *node, struct centred operands[2]);

/* Turns a u8 into the i8 that is 128 less, or the other way round, by flipping the top bit. */
expr flip_sign(struct graph *g, expr byte);
/* The x of flip_sign(x), or NULL if `byte` has another form. */
expr unflipped(expr byte);
/* The same number, from a byte of the other sign. */
struct centred with_flipped_sign(struct graph *g, struct centred c);
/* Whether that makes its zero point 0. */
bool flipping_cancels_zero(const struct centred *c);

/* The load, or a literal if it reads a constant whose elements are all equal. */
expr literal_if_uniform(struct graph *g, expr load);

#endif
