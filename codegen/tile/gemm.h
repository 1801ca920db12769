/* The frame of a GEMM in which each work-group computes one tile of the output. The group walks
 * along k in steps of `tile_k`, and stages a block of each operand for every step. Local memory has
 * buffers for several steps, so that later ones are fetched while an earlier one is multiplied. The
 * template does the multiplying. */
#ifndef CODEGEN_TILE_GEMM_H
#define CODEGEN_TILE_GEMM_H

#include "codegen/lower/contraction.h"
#include "codegen/tile/schedule.h"
#include "codegen/tile/words.h"

struct gemm {
    struct kernel *k;
    struct graph *g;
    const struct contraction *c;
    const struct schedule *s;
    int group_size;
    expr item;             /* the work-item's number in its group */
    expr origin[MAX_AXES]; /* of the group's blocks, by enum flat_axis */
    expr steps;
    struct stage a; /* the template sets these two, starting from stage_operand() */
    struct stage b;
    struct held_words held; /* the next step's quantised weights */
    int merged_floats;      /* the most of the slices' sums that are read at once; 0 for all */
};

/* For that many buffers. The slices' sums later take their place. */
int gemm_local_bytes(const struct schedule *s, enum dtype type, int buffers);
/* Starts the kernel with a work-group for each tile. */
struct gemm begin_gemm(struct kernel *k, struct graph *g, const struct contraction *c,
                       const struct schedule *s, int group_size);
/* A stage whose vectors lie along `axis`, which is k or the operand's own. It has no tile yet. */
struct stage stage_operand(const struct gemm *t, const struct operand *operand, enum flat_axis axis,
                           int width);

/* The words in which the operand can be staged, if it is quantised; else all zeros. At most one of
 * the two operands has any. */
struct weight_layout operand_words(struct graph *g, const struct contraction *c,
                                   const struct operand *operand);
/* The most elements of that type, up to a chunk, that one load fetches; 1 if not a whole word. */
int widest_load(struct graph *g, const struct contraction *c, const struct operand *operand,
                enum flat_axis axis, enum dtype type);
/* Whether its chunks along the axis lie in memory as a tile of that type holds them. */
bool can_copy_operand(struct graph *g, const struct contraction *c, const struct operand *operand,
                      enum flat_axis axis, enum dtype type);
/* Whether the stage's vectors lie along the operand's own axis, so that each line has one k. */
bool is_staged_across_k(const struct stage *stage);

/* The main loops. In the body of each, the stages' tiles are those of the current step. */

/* Two buffers are filled through registers. A loop of up to `rolled_steps` is kept from being
 * unrolled. The step's tiles are ready to be read. */
void open_prefetching_loop(struct gemm *t, int rolled_steps);
/* The same, but the body ends in put_next_step(). A matrix unit's step is short, and a compiler
 * that sees no use for a load in the body moves it to the end, where nothing hides its latency. */
expr open_overlapping_loop(struct gemm *t);
void put_next_step(struct gemm *t, expr step);
/* A ring of `stages` buffers is filled in the background, `ahead` steps early. Returns the step,
 * for which this work-item's copies have landed. The body must call prefetch_weights(), after any
 * fence, which would wait for the loads. It then needs a barrier, and must call fetch_ahead().
 * Quantised weights are loaded into registers two steps early, and unpacked one step early. */
expr open_copying_loop(struct gemm *t, const struct async_copy *copy, int ahead);
void prefetch_weights(struct gemm *t, expr step);
void fetch_ahead(const struct gemm *t, const struct async_copy *copy, expr step, int ahead);

/* A run is `width` neighbouring columns in one row of the tile. Its sums are in a C vector. */

/* Call this after a barrier, in loops over the work-item's runs, which the template numbers through
 * the tile as it likes. It stores the slice's sums, closes those loops, and opens one in which the
 * group shares all the runs. Returns the run, whose merged sums are in `total`. */
expr merge_runs(const struct gemm *t, expr slice, expr run, int width, const char *sums);
/* Opens an `if` for a row of the tile that is within the output, and returns its number there. */
expr guard_row(const struct gemm *t, expr row);
/* Runs the epilogue on the `run`th run of that row `m`, as far as the run is within the output. */
void finish_run(const struct gemm *t, expr m, expr run, int width, const char *sums);

#endif
