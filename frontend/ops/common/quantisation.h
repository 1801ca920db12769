/* What the quantised operators share: real = (stored - zero point) * scale. */
#ifndef FRONTEND_OPS_COMMON_QUANTISATION_H
#define FRONTEND_OPS_COMMON_QUANTISATION_H

#include "frontend/lowering/op.h"

enum {
    BYTES = 1 << TYPE_I8 | 1 << TYPE_U8
};

struct quantised {
    struct value *stored;
    struct value *scale; /* NULL where only integers are wanted */
    struct value *zero;  /* NULL stands for 0 */
};

/* Gathers an 8-bit tensor from the inputs of these numbers; -1 stands for none. */
struct quantised op_quantised(struct op *op, int stored, int scale, int zero);
bool has_one_element(struct graph *g, const struct value *x);

/* x - zero as f32. `zero` may be NULL. */
expr centre(struct graph *g, expr x, expr zero);
/* Rounds a float that is already divided by the scale, adds `zero` (or NULL) and saturates. */
expr quantise(struct graph *g, enum dtype type, expr scaled, expr zero);
/* To a narrow float type, where whatever is too large becomes its largest finite number. */
expr cast_saturating(struct graph *g, enum dtype type, expr x);

/* As DynamicQuantizeLinear: u8, with a scale and zero point that span `x` and 0. */
struct quantised quantise_dynamically(struct op *op, struct value *x);
/* What `x` becomes if each of its slices along `axes` is quantised so, and dequantised again. */
struct value *round_to_bytes(struct op *op, struct value *x, struct axes axes);
/* As f32. The scale and the zero point broadcast to the stored tensor. */
struct value *dequantise(struct op *op, const struct quantised *q);

#endif
