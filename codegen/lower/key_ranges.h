/* The keys that a causal mask, a window or any other mask leaves visible to an attention's rows. */
#ifndef CODEGEN_LOWER_KEY_RANGES_H
#define CODEGEN_LOWER_KEY_RANGES_H

#include "codegen/target/target.h"
#include "ir/attention.h"

enum {
    RANGE_ROWS = 16
};

/* For each batch and each block of RANGE_ROWS rows, a range outside which all weights are 0. */
struct key_ranges {
    expr mask; /* over the attention's axes, which have these extents */
    const expr *extents;
    expr exist; /* the shapes at which they are computed */
    struct value *firsts;
    struct value *ends;
};

struct key_ranges_list LIST_OF(const struct key_ranges *);

/* NULL if they would not pay. Unless `known` has the same already, this adds them to it and appends
 * the nodes that compute them. */
const struct key_ranges *find_key_ranges(struct graph *g, const struct target *target,
                                         const struct attention *a, struct key_ranges_list *known);

struct key_range {
    expr first;
    expr end;
};

/* For that many rows, from a multiple of their number on. */
struct key_range visible_keys(struct graph *g, const struct key_ranges *ranges, expr batch,
                              expr first_row, int rows);

#endif
