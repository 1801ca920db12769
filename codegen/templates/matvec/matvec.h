/* Products of a few rows with constant weights (GEMV), as in a decoder or a classifier. Reading
 * the weights takes all the time, so they are read as they are stored, quantised or not. A work-
 * item computes `item_m` rows of `item_n` units; a unit is a column, or a chunk of columns if
 * the weights lie along n. A work-group has `tile_n` such blocks, and `slices` work-items split
 * each one's sum. Quantised weights on a GPU mostly take the kernel of stream.h instead. */
#ifndef CODEGEN_TEMPLATES_MATVEC_MATVEC_H
#define CODEGEN_TEMPLATES_MATVEC_MATVEC_H

#include "codegen/templates/common.h"
#include "codegen/tile/fields.h"

enum {
    FEW_ROWS = 4,   /* the most that a work-item computes */
    LINE_SLICES = 8 /* neighbours that read one cache line of a column */
};

extern const struct kernel_template matvec_template;

/* The columns, and the steps along k, that one load covers. */
static inline int unit_columns(const struct weight_layout *layout)
{
    return layout->axis == AXIS_N ? layout->chunk : 1;
}

static inline int step_depth(const struct weight_layout *layout)
{
    return layout->axis == AXIS_K ? layout->chunk : 1;
}

/* Whether the schedule is one for the kernel of stream.h. */
static inline bool is_streamed(const struct schedule *s)
{
    return s->stages > 0;
}

struct scaled_weights {
    expr unscaled;
    expr scale; /* a factor that a whole run along k shares; NULL if there is none */
};

/* In weights.c. */
struct weight_layout find_weight_layout(struct graph *g, const struct target *target,
                                        const struct contraction *c);
/* Whether a part of the weights has one value in each run of so many steps along k. */
bool is_same_in_runs(struct graph *g, const struct contraction *c, expr part, int run);
struct scaled_weights split_off_scale(struct graph *g, const struct contraction *c, int run);

/* In kernel.c. A problem's view is its weight_layout. */
bool matvec_fits(const struct problem *p, const struct schedule *s);
struct launch *write_matvec(const struct problem *p, const struct schedule *s);
/* One kernel for two products. The second reads the first's only result, which each work-group
 * computes for itself. Both schedules have one row and equal groups; the first has one tile. */
struct launch *write_matvecs(const struct variant pair[2]);

/* In pair.c. Finds such schedules and writes that kernel. Returns NULL if the products are not of
 * that kind, or it would not pay. */
struct launch *write_matvec_pair(const struct problem *first, const struct problem *second);

/* In cost.c. */
struct schedule choose_matvec(const struct problem *p);

#endif
