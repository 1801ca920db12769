/* An operand's tile in local memory, laid out as NVIDIA's matrix instructions read it. */
#ifndef CODEGEN_TEMPLATES_MATRIX_NVIDIA_TILES_H
#define CODEGEN_TEMPLATES_MATRIX_NVIDIA_TILES_H

#include "codegen/templates/matrix/unit.h"
#include "codegen/units/nvidia_ptx.h"

enum {
    PANEL_CHUNKS = 8
};

/* Rows longer than 128 bytes are cut into panels that lie one after another. The chunks of each row
 * are permuted, so that a column of eight spreads over all banks. */
struct swizzled_tile {
    int rows;   /* a multiple of 8 */
    int chunks; /* in a row: 4, or a multiple of 8 */
};

int swizzled_bytes(struct swizzled_tile tile);
expr swizzled_offset(struct graph *g, struct swizzled_tile tile, expr row, expr chunk);

/* One operand's way from global memory into such tiles. */
struct feed {
    const struct operand *operand;
    struct staging staging;
    enum dtype type;
    int tile_own;
    int tile_k;
    /* If not transposed: a work-item's sums are to be runs of this many neighbours; see
     * source_row(). 2 is the instructions' own order. */
    int run;
    expr first; /* of the tile, along the operand's own axis */
};

struct swizzled_tile feed_tile(const struct feed *feed);
/* Starts to fill the tile at `address` with the `step`th part of k; zeros lie past the edges. */
void emit_feed(struct kernel *k, struct graph *g, const struct contraction *c,
               const struct feed *feed, const struct tile *tile, int group_size, expr step,
               expr address);
/* Loads 16 rows by two chunks of k, which start at `own` and `chunk`, as operand a or b wants. */
void emit_fragments(struct kernel *k, struct graph *g, const struct feed *feed, const char *into,
                    expr address, expr own, expr chunk, expr lane);

#endif
