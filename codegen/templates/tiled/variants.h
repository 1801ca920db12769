/* The few schedules of a tiling that together serve a contraction at all its sizes. */
#ifndef CODEGEN_TEMPLATES_TILED_VARIANTS_H
#define CODEGEN_TEMPLATES_TILED_VARIANTS_H

#include "codegen/templates/tiled/tiling.h"

/* A schedule, and the sizes at which it is the one to run. */
struct variant {
    struct schedule schedule;
    expr applies;
};

enum {
    MAX_CHOSEN_VARIANTS = 3,
    MAX_VARIANTS = MAX_CHOSEN_VARIANTS + 1 /* with a forced one */
};

/* Returns how many. At any sizes, exactly one applies. */
int choose_tiled_variants(const struct generator *gen, const struct contraction *c,
                          const struct tiling *tiling, const struct product *product,
                          struct variant variants[MAX_VARIANTS]);
/* Has the forced schedule take over from the variants: near the typical sizes if it is tuned, and
 * else at all sizes. Returns the new count. */
int add_forced_variant(const struct generator *gen, const struct contraction *c,
                       struct variant variants[MAX_VARIANTS], int count);

#endif
