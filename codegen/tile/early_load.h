/* A register that is loaded well before it is used, so that other work hides the load's latency.
 * Halves stay packed until then, since widening them would wait for the load. */
#ifndef CODEGEN_TILE_EARLY_LOAD_H
#define CODEGEN_TILE_EARLY_LOAD_H

#include "codegen/source/kernel.h"

struct early_load {
    struct kernel *k;
    const char *name;
    enum dtype type; /* F16 if it holds an f32 as halves */
    expr lane;
};

/* Declares the C variable, for expressions such as `like`. */
struct early_load declare_early_load(struct kernel *k, const char *name, expr like, expr lane);
void load_early(const struct early_load *p, expr e);
/* What it holds now, in a copy that the next load_early() leaves alone. */
expr take_early_load(const struct early_load *p);

#endif
