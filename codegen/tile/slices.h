/* Split-K within a work-group. Several slices of its work-items each reduce a part of the same
 * outputs, and merge their partial results through local memory, with no second launch and no
 * atomics. The order of the merge is fixed, so results are reproducible. */
#ifndef CODEGEN_TILE_SLICES_H
#define CODEGEN_TILE_SLICES_H

#include "codegen/source/kernel.h"

/* The partial results of some outputs. An output is known by `first`, the index in the array of
 * its first slice's result. */
struct partials {
    struct kernel *k;
    struct graph *g;
    const char *array; /* C text; each element has `width` numbers of the type */
    enum dtype type;
    int width;
    enum expr_op op; /* that merges two results */
    int slices;
    /* The results of `adjacent` slices lie side by side, and the next ones `stride` further on. */
    int adjacent;
    int stride;
    int unrolled; /* the most that are read at once; 0 for all */
};

/* Sums of floats, with no two slices adjacent. */
struct partials partial_sums(struct kernel *k, struct graph *g, const char *array, int width,
                             int slices, int stride);
expr partial_index(const struct partials *p, expr first, expr slice);
/* A C lvalue. */
const char *partial_result(const struct partials *p, expr first, expr slice);

/* For a target that may shuffle, and slices that are consecutive work-items. Each of the `count` C
 * variables is a float, and gets the whole result in all slices. That takes one barrier, or none if
 * a subgroup holds all the slices. */
void merge_neighbours(const struct partials *each, const char *const *variables, int count,
                      expr first, expr slice);

/* The rest follow a barrier. `into` is a C variable. */

/* Merges the results of all slices but the first into what `into` holds. */
void merge_other_slices(const struct partials *p, expr first, const char *into);
/* Sets `into` to the whole result. */
void merge_slices(const struct partials *p, expr first, const char *into);
/* The first round of a merge that would take one work-item too long. It leaves `kept` slices, a
 * multiple of `adjacent`: the result at `index`, which is one of those, takes in every `kept`th
 * after it. The second round needs another barrier. */
void fold_slices(const struct partials *p, expr index, int kept, const char *into);

#endif
