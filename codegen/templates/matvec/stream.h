/* The matrix-vector kernel for quantised weights that lie along k, on a GPU. Unpacking them takes
 * nearly as long as reading them, so its inner loop does nothing else. A work-item keeps one chunk
 * of each row in registers while the weights stream past, `item_n` columns in each of `stages`
 * passes. Each pass fetches the next one's weights, and leaves its sums in local memory.
 *
 * The `slices` work-items that share a column cover a slab of k, and longer rows take several
 * slabs. A work-group has `tile_n` such teams. */
#ifndef CODEGEN_TEMPLATES_MATVEC_STREAM_H
#define CODEGEN_TEMPLATES_MATVEC_STREAM_H

#include "codegen/templates/matvec/matvec.h"

enum {
    MOST_STREAMED_COLUMNS = 4,
    SLICE_MULTIPLE = 8 /* and the most work-items that add up one output's parts */
};

/* A normalisation whose result is the product's row. Each work-group repeats it, which takes less
 * time than a launch. Its expressions are over m and k. */
struct prologue {
    LIST(struct accumulator) accumulators;
    struct flat_store row;
    LIST(struct flat_store) kept; /* the results that other kernels read */
};

/* What a kernel of one row may also do, to save launches. Either may be NULL. */
struct stream_extras {
    const struct prologue *prologue;
    const struct problem *twin; /* a product to compute afterwards */
};

static inline bool is_one_row_stream(const struct variant *v)
{
    return v->problem->kind == &matvec_template && is_streamed(&v->schedule) &&
           v->schedule.item_m == 1;
}

/* In stream.c. */
bool stream_fits(const struct problem *p, const struct schedule *s);
struct launch *write_stream(const struct problem *p, const struct schedule *s,
                            struct stream_extras extras);
/* Whether both multiply the same row in the same way, as a gated MLP's first two products do. */
bool are_twins(const struct variant *first, const struct variant *second);

/* In cost.c. */
bool suits_stream(const struct target *target, const struct contraction *c,
                  const struct weight_layout *layout);
struct schedule choose_stream(const struct problem *p, int rows);

/* In prologue.c. */
/* NULL if the node is no such normalisation. With `keeps_row`, other kernels read its result. */
const struct prologue *find_prologue(const struct node *norm, bool keeps_row,
                                     const struct variant *product);

/* Whether the epilogue needs one of its results, which another work-group may be storing. */
bool reads_prologue(struct graph *g, const struct contraction *c, const struct prologue *prologue);

/* A work-group that runs a prologue on one row. */
struct prologue_site {
    struct graph *g;
    struct kernel *k;
    expr row;
    int64_t length;
    expr item;
    int group_size;
    expr lane;
    expr group; /* among the `groups` that have this row */
    int groups;
    bool may_shuffle;
};

/* Reduces the row through `parts`, a local array of a float for each work-item. Returns its element
 * over m and k, which may be evaluated without further barriers. */
expr emit_prologue(const struct prologue_site *site, const struct prologue *prologue);
/* The same element as the product would have read it from memory. */
const char *emit_normalised(struct kernel *k, const struct prologue *prologue, expr element,
                            expr lane);

#endif
