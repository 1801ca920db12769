/* A way to cut a contraction into work-groups' tiles: a template with its cost model. */
#ifndef CODEGEN_TEMPLATES_TILED_TILING_H
#define CODEGEN_TEMPLATES_TILED_TILING_H

#include "codegen/templates/template.h"

/* How an operand reaches local memory. */
struct staging {
    int width;          /* elements in one load */
    bool is_transposed; /* it lies there as [k][own], where the template has a choice */
    bool is_computed;   /* it cannot simply be copied */
};

/* What a cost model knows of a contraction. */
struct product {
    double batch;
    double m;
    double n;
    double k;
    struct staging a;
    struct staging b;
    int element_bytes; /* in local memory */
};

struct tiling {
    enum template_kind kind;
    /* Has the operands packed as it wants them. Gives the product, but for its sizes. */
    struct product (*prepare)(struct graph *g, struct contraction *c);
    /* Steps through the schedules worth considering, starting from all zeros. False at the end. */
    bool (*next_candidate)(const struct target *target, struct schedule *s);
    bool (*fits)(const struct target *target, const struct product *p, const struct schedule *s);
    double (*cycles)(const struct target *target, const struct product *p,
                     const struct schedule *s);
    struct launch *(*write)(const struct generator *gen, const struct contraction *c,
                            const struct schedule *s);
};

/* The tiled template, which any GPU runs. In codegen/templates/tiled/cost.c. */
extern const struct tiling plain_tiling;

#endif
