/* The cost models that choose schedules. */
#ifndef CODEGEN_COST_H
#define CODEGEN_COST_H

#include "codegen/tiled/tiling.h"

/* A schedule, and the sizes at which it is the one to run. */
struct variant {
    struct schedule schedule;
    expr applies;
};

enum {
    MAX_CHOSEN_VARIANTS = 3,
    MAX_VARIANTS = MAX_CHOSEN_VARIANTS + 1 /* with a forced one */
};

/* In floats. On a GPU, a node whose large tensors all have narrow types gets more than usual. */
int widest_vector(const struct generator *gen, const struct node *node);
/* For a map or a reduction: pointwise, transpose or row. In codegen/simple/cost.c. */
struct schedule choose_simple_schedule(const struct generator *gen, const struct node *node);
/* In codegen/blocked/cost.c. */
struct schedule choose_blocked_schedule(const struct generator *gen, const struct contraction *c);
/* Steps through the register tiles, from a zeroed schedule. False after the last. */
bool next_blocked_candidate(const struct target *target, struct schedule *s);
/* The schedule, with the best `tile_m` if it has none. */
struct schedule with_blocked_rows(const struct generator *gen, const struct contraction *c,
                                  const struct schedule *s);
double blocked_cycles(const struct generator *gen, const struct contraction *c,
                      const struct schedule *s);
/* Of a register tile, for one k. */
double step_cycles(const struct schedule *s);
/* Returns how many. At any sizes, exactly one applies. In codegen/tiled/variants.c. */
int choose_tiled_variants(const struct generator *gen, const struct contraction *c,
                          const struct tiling *tiling, const struct product *product,
                          struct variant variants[MAX_VARIANTS]);
/* Has the forced schedule take over from the variants: near the typical sizes if it is tuned, and
 * else at all sizes. Returns the new count. */
int add_forced_variant(const struct generator *gen, const struct contraction *c,
                       struct variant variants[MAX_VARIANTS], int count);

#endif
