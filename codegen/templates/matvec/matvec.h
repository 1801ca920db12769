/* Products of a few rows with constant weights (GEMV), as in a decoder or a classifier. Reading
 * the weights takes all the time, so they are read as they are stored, quantised or not. A work-
 * item computes `item_m` rows of `item_n` units; a unit is a column, or a chunk of columns if
 * the weights lie along n. A work-group has `tile_n` such blocks, and `slices` work-items split
 * each one's sum. */
#ifndef CODEGEN_TEMPLATES_MATVEC_MATVEC_H
#define CODEGEN_TEMPLATES_MATVEC_MATVEC_H

#include "codegen/templates/common.h"

enum {
    FEW_ROWS = 4,   /* the most that the template serves */
    LINE_SLICES = 8 /* neighbours that read one cache line of a column */
};

extern const struct kernel_template matvec_template;

/* Integers that are unpacked from whole words. */
struct field {
    expr value; /* the part of the weights that is one of them as a float; NULL if there are none */
    expr load;
    expr shift;
    int bits;
    bool is_signed;
};

struct weight_layout {
    enum flat_axis axis; /* along which neighbours in memory lie: n or k */
    int chunk;           /* elements in one load */
    int width;           /* of the vectors that they make */
    struct field field;
};

/* The columns, and the steps along k, that one load covers. */
static inline int unit_columns(const struct weight_layout *layout)
{
    return layout->axis == AXIS_N ? layout->chunk : 1;
}

static inline int step_depth(const struct weight_layout *layout)
{
    return layout->axis == AXIS_K ? layout->chunk : 1;
}

/* In weights.c. */
struct weight_layout find_weight_layout(struct graph *g, const struct target *target,
                                        const struct contraction *c);
/* Declares the words of the chunk that starts at `first`, the address of its first byte. */
void declare_words(struct kernel *k, const struct weight_layout *layout, const char *name,
                   expr first);
/* A vector of what unpack_fields() adds to each lane. */
expr field_offsets(struct kernel *k, struct graph *g, const struct weight_layout *layout);
/* `weights`, with its field taken from the `number`th vector of the words. */
expr unpack_fields(struct kernel *k, struct graph *g, const struct weight_layout *layout,
                   expr weights, expr offsets, const char *words, int number);

/* In kernel.c. A problem's view is its weight_layout. */
bool matvec_fits(const struct problem *p, const struct schedule *s);
void write_matvec(const struct problem *p, const struct schedule *s, struct step_list *out);
/* One kernel for two products. The second reads the first's only result, which each work-group
 * computes for itself. Both schedules have one row and equal groups; the first has one tile. */
struct launch *write_matvecs(const struct variant pair[2]);

/* In pair.c. Finds such schedules and writes that kernel. Returns NULL if the products are not of
 * that kind, or it would not pay. */
struct launch *write_matvec_pair(const struct problem *first, const struct problem *second);

/* In cost.c. */
struct schedule choose_matvec(const struct problem *p);

#endif
