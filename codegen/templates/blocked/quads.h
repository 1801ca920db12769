/* The integer GEMM for devices without local memory. Its rows are u8 and its columns i8, and both
 * are read in quads: words that hold four steps along k. A work-item takes `tile_m` rows and
 * `tile_n` columns. Where it can, it first gathers the rows in private memory, in the form that the
 * core's instruction takes, and then each panel in turn. The innermost loop only multiplies.
 * A schedule with a `tile_k` of 4 keeps the quads whole, which needs small weights. */
#ifndef CODEGEN_TEMPLATES_BLOCKED_QUADS_H
#define CODEGEN_TEMPLATES_BLOCKED_QUADS_H

#include "codegen/templates/blocked/blocked.h"

enum {
    QUAD_BYTES = 4,
    LEAST_QUADS = 4,              /* in a vector */
    STAGED_BYTES_PER_STEP = 2,    /* at most, along k */
    MOST_STAGED_BYTES = 256 << 10 /* of the rows, and again of a panel */
};

/* In quads.c. The most quads of a row, up to `width`, that one aligned load can fetch; or 0. */
int row_quads_at_once(struct graph *g, const struct contraction *c, int width);
void write_quads(const struct problem *p, const struct schedule *s, struct step_list *out);

/* In quad_products.c. Defines these for the kernel, where W is the width:
 *
 *     QUAD_PLANES                  how many words a quad becomes
 *     ROW_PLANE(quads, plane)      one of them, for rows
 *     column_planeW(quads, plane)  and for columns
 *     add_planesW(sum, a, b)       adds the products of one plane, lane by lane
 *     add_quadsW(sum, a, b)        the same for whole quads, if no column exceeds 64 in magnitude
 *     ROW_FLIP                     a quad that ROW_PLANE adds to all rows; mostly 0 */
void define_quad_products(struct kernel *k, struct arena *arena, int width);

#endif
