/* Winograd's minimal filtering: `side` outputs of a filter with three taps from `side` + 2
 * products. Inputs and filter are evaluated at as many points, multiplied there, and interpolated.
 * `side` is 2 or 4. */
#ifndef CODEGEN_TEMPLATES_WINOGRAD_TRANSFORMS_H
#define CODEGEN_TEMPLATES_WINOGRAD_TRANSFORMS_H

#include "ir/graph.h"

enum {
    WINOGRAD_TAPS = 3,
    MAX_POINTS = 6
};

struct line {
    int count;
    expr at[MAX_POINTS];
};

struct square {
    int count;
    struct line rows[MAX_POINTS];
};

static inline int winograd_points(int side)
{
    return side + WINOGRAD_TAPS - 1;
}

typedef struct line (*line_transform)(struct graph *g, int side, const struct line *x);
struct line transform_inputs(struct graph *g, int side, const struct line *x);
struct line transform_taps(struct graph *g, int side, const struct line *x);
struct line transform_products(struct graph *g, int side, const struct line *x);
/* Along both dimensions. */
struct square transform_square(struct graph *g, int side, line_transform transform,
                               const struct square *x);

#endif
