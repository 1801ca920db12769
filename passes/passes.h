/* Every pass. Each leaves a valid graph that computes the same outputs. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "passes/options.h"

/* Applies the requirements everywhere, turns reductions over one or no element into maps, and
 * empties the regions that never run. */
bool simplify(struct graph *g, struct error *err);
/* Lowers typical sizes at which the graph would be vast, and refuses one that is so at any. */
bool fit_sizes(struct graph *g, struct error *err);
/* Applies the state rules, which moves ports. */
bool pair_states(struct graph *g, const struct pass_options *options, struct error *err);
/* Stores a state that a run only adds to with its growing axis first, in its ports too. */
bool append_states(struct graph *g, struct error *err);
/* Computes and stores as f32 what a model has as float16, but for its ports, weights and casts.
 * This defines what such a model computes, so its outputs may change. */
bool widen_halves(struct graph *g, struct error *err);
/* Drops the stores, accumulators and nodes that no output needs. */
bool remove_dead(struct graph *g, struct error *err);
/* Keeps one of each set of equal constants, nodes and sizes that are read. */
bool remove_duplicates(struct graph *g, struct error *err);
/* Computes nodes that read only constants, unless the result would be much larger than those. */
bool fold_constants(struct graph *g, struct error *err);
/* Substitutes maps that only move data into all their readers. */
bool inline_views(struct graph *g, struct error *err);
/* Replaces loads of small tensors that only the symbols decide by uniform expressions. */
bool inline_sizes(struct graph *g, struct error *err);
/* Substitutes a map into its only reader, where that repeats little work. */
bool inline_maps(struct graph *g, struct error *err);
/* Has each attention recompute cheap masks, and scale its product rather than its operands. */
bool prepare_attention(struct graph *g, struct error *err);
/* Has maps compute parts of each node that is too large for one kernel. */
bool split_large(struct graph *g, struct error *err);
/* Lets all the points of a scatter run side by side, where constants show that none collide. */
bool spread_scatters(struct graph *g, struct error *err);
/* Splits an axis in two where addresses divide it, so that they become linear. */
bool split_axes(struct graph *g, struct error *err);
/* Moves maps into the contraction or reduction before them, and joins reductions over one row. */
bool fuse_epilogues(struct graph *g, struct error *err);
/* The same, and maps also join maps, as further results. */
bool fuse_remaining(struct graph *g, struct error *err);
/* Makes a map again of a contraction's further result, if only a map reads it. */
bool detach_results(struct graph *g, struct error *err);
/* Moves constant scales that follow a contraction into its weights, as for a BatchNorm. */
bool fold_scales(struct graph *g, struct error *err);
/* Makes one contraction of several that share an operand, and views of their results. */
bool merge_siblings(struct graph *g, struct error *err);
/* Stores each intermediate with the dimension last that its producer computes side by side. */
bool choose_layouts(struct graph *g, struct error *err);
/* Makes each output, scatter's base and region's result a kernel's result of its own, by copying.
 */
bool own_outputs(struct graph *g, struct error *err);
/* Applies the precision, and fp16 to what widen_halves() made. This changes the outputs by more
 * than the order of a sum does. */
bool choose_precision(struct graph *g, const struct pass_options *options, struct error *err);
/* Has the quotients whose last bit decides something be correctly rounded on every device. */
bool divide_exactly(struct graph *g, struct error *err);

#endif
