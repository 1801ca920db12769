/* The transformations that adapt a graph to one target. codegen/plan/lowering.c gives their order.
 * Those that take a node change it in place. Any nodes that they append will run before it. */
#ifndef CODEGEN_LOWER_PASSES_H
#define CODEGEN_LOWER_PASSES_H

#include "codegen/target/target.h"
#include "ir/attention.h"

/* In split_weights.c, for devices that cannot allocate a large weight whole. Kernels then read each
 * constant of over `piece_bytes` in pieces of about that size, or of a sixteenth of it if that is
 * more. The pieces share the data of their `whole`. A contraction with such an operand becomes one
 * for each piece, so that it is also packed in pieces. */
void split_weights(struct graph *g, int64_t piece_bytes);

/* In concats.c. A Concat need not copy its pieces: the kernels that compute them can store straight
 * into its result. The survey finds where that is possible, given the attentions that are fused. */
struct concats *survey_concats(struct graph *g, struct attention_list attentions);
/* Gives the producer of a piece its extra store. The Concat's own map loses its store, and is
 * replaced by a map for each piece that no producer can store. */
void store_into_concats(struct concats *concats, struct node *node);

/* In long_rows.c. A few very long rows leave most of a device idle, and one running sum loses
 * precision. For each pass of such a node over its row, this appends one node that reduces chunks
 * and one that reduces their results. The node keeps only its stores. */
void split_long_rows(struct graph *g, const struct target *target, struct node *node);
/* Does the same at the shapes where one work-item would pass the target's `most_loop_steps`. If
 * only some shapes do, the chunked form is appended whole, and the node stays for the others. */
void shorten_loops(struct graph *g, const struct target *target, struct node *node);

/* In channels_last.c. Where a node samples an image, or slides a long window over it, this gives it
 * a copy of the image with the channels last, and has it store its results that way too. */
void put_channels_last(struct graph *g, const struct target *target, struct node *node);

/* In separable.c. Appends a node that reduces each line of a pool's large windows. */
void separate_windows(struct graph *g, struct node *node);

/* In phases.c. With a stride of s, each output of a transposed convolution meets only every s-th
 * tap: its operand is guarded by (output - tap + c) mod s == 0. Where s divides the outputs, this
 * walks them phase by phase, which visits just those taps and needs no guard. */
void split_phases(struct graph *g, struct node *node);

/* In zero_points.c. Leaves a matrix product of centred bytes (ir/centred.h) with plain bytes as its
 * operands, in the signs that the target wants. Other contractions stay as they are. */
void fold_zero_points(struct graph *g, const struct target *target, struct node *node);

/* In taps.c. On a GPU, lets an integer convolution of a picture load two pixels at once. */
void pair_taps(struct graph *g, const struct target *target, struct node *node);

/* In tied_weights.c. The constant that the node only rearranges, or NULL. */
const struct value *copied_weight(const struct node *node);
/* Has the reader's lookups in that constant read the node's result. False if it has none. */
bool look_up_in_copy(struct graph *g, struct node *reader, const struct node *copy);

/* In vector_maths.c. CPU drivers compute some builtins slowly, or one lane at a time. These replace
 * f32 exp, expm1, tanh and erf by plain arithmetic, which stays in vectors. Each formula passes a
 * NaN on, and has a relative error under 4e-7. */
expr without_slow_functions(struct graph *g, expr e);
void spell_out_slow_functions(struct graph *g, struct node *node);
/* A cheaper exp for a softmax's weights: `x` is not positive, and what would be denormal is 0. */
expr vector_weight(struct graph *g, expr x);
/* Uses cheaper forms of erf and of division by a constant in a product's epilogue, where rounding
 * to a half loses more than they do. On a matrix unit, a GELU can cost more than the product. */
void roughen_half_results(struct graph *g, struct node *node);
/* Has a softmax divide once for each row, rather than for each element. */
void multiply_by_reciprocals(struct graph *g, struct node *node);

#endif
