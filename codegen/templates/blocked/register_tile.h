/* The innermost loop of a contraction on a CPU: sums in vector registers, named `acc`, to which
 * each step adds a column of scalars times one row of a packed panel. */
#ifndef CODEGEN_TEMPLATES_BLOCKED_REGISTER_TILE_H
#define CODEGEN_TEMPLATES_BLOCKED_REGISTER_TILE_H

#include "codegen/source/kernel.h"
#include "codegen/tile/schedule.h"

enum {
    MAX_REGISTER_ROWS = 12,
    LINE_FLOATS = 16 /* in a cache line */
};

struct register_tile {
    struct kernel *k;
    int rows;
    int vectors; /* in a row */
    int width;
};

struct register_tile register_tile_for(struct kernel *k, const struct schedule *s);
/* They start at 0. */
void declare_registers(const struct register_tile *t);
/* Returns the subscript of row `i` and vector `j`. */
const char *open_register_loops(const struct register_tile *t, expr *i, expr *j);
void add_product(const struct register_tile *t, int i, int j, const char *scalar,
                 const char *vector);

/* Asks for the cache line at an address, which may be beyond the tensor. */
void emit_prefetch(struct kernel *k, const struct value *tensor, expr address);
/* For each `step` of each `pass` over the panel that starts at a load and has `depth` rows: fetches
 * a share of the panel that follows it, so that memory is busy during all the passes. */
void prefetch_next_panel(const struct register_tile *t, struct graph *g, expr start, expr depth,
                         expr step, expr pass, int64_t passes);

#endif
