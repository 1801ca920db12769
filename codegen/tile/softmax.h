/* The online softmax, which sees a row's scores one tile at a time and stores none of them. It
 * keeps the largest score so far, and the total of the weights exp(score - largest). When a tile
 * raises the largest score, everything that has been summed is scaled down to match.
 *
 * For each tile, a kernel calls begin_tile, observe for every score, rescale, and weigh for every
 * score. Work-items that share a row must agree on `top` before they rescale. */
#ifndef CODEGEN_TILE_SOFTMAX_H
#define CODEGEN_TILE_SOFTMAX_H

#include "codegen/source/kernel.h"
#include "codegen/target/target.h"

/* One row, or one row in each lane of a vector. */
struct softmax {
    struct kernel *k;
    struct graph *g;
    const struct target *target;
    expr lane;
    const char *largest; /* these two are C lvalues that the kernel declares */
    const char *total;
    const char *top; /* the name of a variable for the largest score, this tile's included */
    bool drops_nan;  /* a NaN weight counts in the total, but is 1 in the kernel's own sums */
    bool is_rough;   /* the weights will be rounded to halves, so a rough exponential will do */
};

void softmax_start(const struct softmax *s);
/* Declares `top`. */
void softmax_begin_tile(const struct softmax *s);
/* Raises `top` to the score, unless that is NaN. */
void softmax_observe(const struct softmax *s, const char *score);
/* Makes `top` the largest score. Returns the factor by which the kernel must scale its own sums. */
const char *softmax_rescale(const struct softmax *s);
/* Replaces the scores in some C lvalues by their weights, and adds those to the total. */
void softmax_weigh(const struct softmax *s, const char *const *scores, int count);

#endif
