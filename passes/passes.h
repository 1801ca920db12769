/* Every pass. Each leaves a valid graph that computes the same outputs. docs/ir.md has a table. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "ir/graph.h"

/* Patterns for the names of outputs and of the inputs that they feed; each has as many stars. */
struct state_rule {
    const char *output;
    const char *input;
};

/* The compile options that the passes read. */
struct pass_options {
    enum precision precision;
    LIST(const char *) kept_in_fp32; /* globs for the origins of nodes that are exempt from it */
    LIST(struct state_rule) state_rules;
};

/* Applies the requirements everywhere, turns reductions over one or no element into maps, and
 * empties the regions that never run. */
bool simplify(struct graph *g, struct error *err);
/* Reduces typical sizes at which the graph would be too large, or refuses it if it is at any. */
bool fit_sizes(struct graph *g, struct error *err);
/* Applies the state rules, which moves ports. */
bool pair_states(struct graph *g, const struct pass_options *options, struct error *err);
/* Gives a state that only grows, such as a KV cache, a layout with its growing axis first. */
bool append_states(struct graph *g, struct error *err);
/* Turns a model's f16 values into f32, except for its ports, weights and explicit casts. This
 * defines what a float16 model computes, so its outputs may change. */
bool widen_halves(struct graph *g, struct error *err);
/* Computes in integers what a quantised model spells in floats, and joins its scales. That rounds
 * differently, so this too defines what such a model computes. */
bool keep_integers(struct graph *g, struct error *err);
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
/* Moves parts of each node that is too large for one kernel into separate maps. */
bool split_large(struct graph *g, struct error *err);
/* Lets a scatter's points run in parallel, where its constant indices show that none collide. */
bool spread_scatters(struct graph *g, struct error *err);
/* Splits an axis in two where addresses divide it, so that they become linear. */
bool split_axes(struct graph *g, struct error *err);
/* Moves maps into the contraction or reduction before them, and joins reductions over one row. */
bool fuse_epilogues(struct graph *g, struct error *err);
/* The same, and maps also join maps, as further results. */
bool fuse_remaining(struct graph *g, struct error *err);
/* Takes a contraction's extra result back out into a map, if only a map reads it. */
bool detach_results(struct graph *g, struct error *err);
/* Moves constant scales that follow a contraction into its weights, as for a BatchNorm. */
bool fold_scales(struct graph *g, struct error *err);
/* Merges contractions that share an operand into one, whose result their readers slice. */
bool merge_siblings(struct graph *g, struct error *err);
/* Reorders each intermediate's dimensions, so that the one its producer vectorises comes last. */
bool choose_layouts(struct graph *g, struct error *err);
/* Copies the input of an integer convolution, if its channels do not lie side by side in fours. */
bool gather_channels(struct graph *g, struct error *err);
/* Inserts copies, so that no output, scatter's base or region's result shares its buffer. */
bool own_outputs(struct graph *g, struct error *err);
/* Applies the precision, and fp16 to what widen_halves() made. This changes the outputs by more
 * than the order of a sum does. */
bool choose_precision(struct graph *g, const struct pass_options *options, struct error *err);
/* Makes divisions and square roots correctly rounded, where their last bit decides something. */
bool divide_exactly(struct graph *g, struct error *err);

#endif
