/* The GEMM for devices without local memory, such as CPUs. Operand B is packed in panels of
 * `item_n` columns. A work-item takes `tile_m` rows of one panel, `item_m` rows at a time, and
 * keeps their sums in vector registers. Winograd's kernel for CPUs reuses that register tile. */
#ifndef CODEGEN_TEMPLATES_BLOCKED_BLOCKED_H
#define CODEGEN_TEMPLATES_BLOCKED_BLOCKED_H

#include "codegen/templates/common.h"

/* In kernel.c. */
bool blocked_fits(const struct problem *p, const struct schedule *s);
/* Whether a work-item would unpack quantised weights into private memory, for all its rows. */
bool unpacks_panels(const struct target *target, const struct contraction *c,
                    const struct schedule *s);
/* A's stride within a run of k, if A is a load that is padded only in whole runs; otherwise 0. */
int64_t stride_in_runs(struct graph *g, const struct contraction *c);
/* If A has such a stride and is padded, the problem's view is a tensor of zeros, which the rows in
 * the padding read. */
void write_blocked(const struct problem *p, const struct schedule *s, struct step_list *out);

/* In groups.c. A grouped convolution may have fewer channels in a group than a vector has lanes.
 * If `item_n` is below the width, neighbouring groups therefore share each vector. */
bool can_share_vectors(const struct problem *p, int width);
int groups_in_vector(const struct schedule *s);
void pack_groups(struct graph *g, struct contraction *c, const struct schedule *s);
/* In each lane, the `step`th float of that lane's group. */
const char *spread_over_groups(struct kernel *k, const struct schedule *s, const char *vector,
                               int step);

/* In cost.c. */
struct schedule choose_blocked(const struct problem *p);
/* Steps through the register tiles, from a zeroed schedule. Returns false after the last. */
bool next_blocked_candidate(const struct target *target, struct schedule *s);
/* The schedule, with the best `tile_m` if it has none. */
struct schedule with_blocked_rows(const struct problem *p, const struct schedule *s);
double blocked_cycles(const struct problem *p, const struct schedule *s);
/* The time that a register tile takes for one step along k. */
double step_cycles(const struct core *core, const struct schedule *s);

/* In register_tile.c. The innermost loop keeps its sums in vector registers, named `acc`. Each step
 * adds a column of scalars times one row of a packed panel. */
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
/* Declares the sums, as zeros. */
void declare_registers(const struct register_tile *t);
/* Returns the subscript of row `i` and vector `j`. */
const char *open_register_loops(const struct register_tile *t, expr *i, expr *j);
void add_product(const struct register_tile *t, int i, int j, const char *scalar,
                 const char *vector);

/* Prefetches a share of the next panel at each `step` of each `pass` over this one, so that memory
 * is busy during all the passes. This panel starts at the load `start`, and has `depth` rows. */
void prefetch_next_panel(const struct register_tile *t, struct graph *g, expr start, expr depth,
                         expr step, expr pass, int64_t passes);

/* In epilogue.c. */
struct tile_place {
    expr batch;
    expr panel;
    expr first_row;
    int groups; /* from `batch` on, that share its vectors; 0 stands for 1 */
};

/* The widest vectors, up to `width`, that the results can be stored in. */
int epilogue_width(struct graph *g, const struct contraction *c, int width);
/* Whether they are stored in unaligned vectors of `width` all the same, but for each row's end. */
bool has_ragged_vectors(struct graph *g, const struct target *target, const struct contraction *c,
                        int width);
/* The lines that the epilogue will read and write then arrive while the sums are computed. */
void prefetch_results(const struct register_tile *t, struct graph *g, const struct contraction *c,
                      const struct tile_place *place);
/* Leaves its loops open. */
void store_register_tile(const struct register_tile *t, struct graph *g,
                         const struct target *target, const struct contraction *c,
                         const struct tile_place *place);

#endif
