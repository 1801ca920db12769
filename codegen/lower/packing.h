/* Packing gives a contraction's operand a layout that keeps the innermost loop simple. Each
 * function here appends a map to the graph that makes the copy, and has the contraction read that.
 * The planner runs such a map once, at load, if it reads only weights. */
#ifndef CODEGEN_LOWER_PACKING_H
#define CODEGEN_LOWER_PACKING_H

#include "codegen/lower/contraction.h"

/* Copies the operand into panels, as [batch][own / panel][k][own % panel]. Halves stay halves,
 * unless a panel has one column. */
void pack_operand(struct graph *g, const struct contraction *c, struct operand *operand,
                  int64_t panel);
/* The same in a given type, and with zeros that pad k to that multiple. */
void pack_operand_as(struct graph *g, const struct contraction *c, struct operand *operand,
                     int64_t panel, enum dtype type, int multiple);
/* For an integer product, whose instructions take four steps along k at once. The layout is
 * [batch][own / panel][k / 4][own % panel][k % 4], and zeros pad k. */
void pack_operand_in_quads(struct graph *g, const struct contraction *c, struct operand *operand,
                           int64_t panel);

/* Whether B is dequantised from narrower weights, which can be packed without growing much. */
bool has_quantised_weights(struct graph *g, const struct contraction *c);
/* Packs those weights in panels, still quantised, and computes B from the panels. */
void pack_quantised_weights(struct graph *g, struct contraction *c, int64_t panel);

/* Copies a convolution's input with its padding, so that it is read with no bounds checks. Returns
 * false if the node has no window, or the copy would be much larger than the input. */
bool store_padded_input(struct graph *g, struct node *node, int width);

/* Does that on a CPU for a long filter whose vectors lie along its taps. */
void pad_filtered_rows(struct graph *g, const struct target *target, struct node *node);

/* Transposes a depthwise filter, so that the axis along which vectors lie is its last. */
void pack_filter(struct graph *g, struct node *node);
/* For a reduction that multiplies one row by several matrices, as a recurrent layer's step does. On
 * a CPU it gets them in panels, so that vectors lie along its results and its epilogue. */
void pack_gates(struct graph *g, const struct target *target, struct node *node);

#endif
