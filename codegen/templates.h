/* The templates. Each writes a kernel for a node, given a schedule that fits both. */
#ifndef CODEGEN_TEMPLATES_H
#define CODEGEN_TEMPLATES_H

#include "codegen/axes.h"
#include "codegen/contraction.h"
#include "codegen/schedule.h"

struct generator {
    struct graph *g;
    const struct target *target;
    const int64_t *largest_sizes;
    const struct schedule *forced; /* or NULL */
    bool is_tuned;                 /* `forced` is known to be fast only at the typical sizes */
};

/* The outer axes in the order that the pointwise template walks them. */
struct axis_list pointwise_axes(struct graph *g, const struct node *node);
bool pointwise_fits(struct graph *g, const struct node *node, const struct schedule *s);
struct launch *write_pointwise(const struct generator *gen, const struct node *node,
                               const struct schedule *s);

struct scheduled_map {
    const struct node *node;
    struct schedule schedule;
};

/* One kernel for maps that do not read one another: each has a range of its work-items. */
struct launch *write_maps(const struct generator *gen, const struct scheduled_map *maps, int count);

/* A map that reads along some axes and writes along others. */
struct transposition {
    struct axis_list read;
    struct axis_list written;
    struct axis_list others;
    expr staged; /* the part of its elements that does that reading */
};

bool view_as_transposition(struct graph *g, const struct node *node, struct transposition *t);
bool transpose_fits(const struct generator *gen, const struct node *node, const struct schedule *s);
struct launch *write_transpose(const struct generator *gen, const struct node *node,
                               const struct schedule *s);

/* The address that a reduction mainly reads. */
expr row_address(struct graph *g, const struct node *node);
/* Whether neighbours in memory belong to different rows, so that vectors must lie across rows. */
bool rows_are_columns(struct graph *g, const struct node *node);
bool row_fits(const struct generator *gen, const struct node *node, const struct schedule *s);
struct launch *write_row(const struct generator *gen, const struct node *node,
                         const struct schedule *s);

/* Operand b must be packed in panels of `item_n`. */
bool blocked_fits(const struct target *target, const struct schedule *s);
/* Whether a work-item would unpack quantised weights into private memory, for all its rows. */
bool unpacks_panels(const struct target *target, const struct contraction *c,
                    const struct schedule *s);
/* If a is a load, perhaps padded with zeros a whole run at a time: its stride in a run. Else 0. */
int64_t stride_in_runs(struct graph *g, const struct contraction *c);
/* The widest vectors, up to `width`, that the results can be stored in. */
int epilogue_width(struct graph *g, const struct contraction *c, int width);
struct launch *write_blocked(const struct generator *gen, const struct contraction *c,
                             const struct schedule *s);

int tiled_group_size(const struct schedule *s);
int tiled_local_bytes(const struct schedule *s);
bool tiled_fits(const struct target *target, const struct schedule *s);
/* How many floats one load of the operand fetches. */
int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand);
struct launch *write_tiled(const struct generator *gen, const struct contraction *c,
                           const struct schedule *s);

/* Vectors hold f32, so other accumulators rule them out. */
bool accumulates_floats(const struct node *node);
/* The accumulator at a point. */
struct accumulator accumulator_at(struct graph *g, const struct accumulator *a, const expr *point,
                                  const expr *results);
/* Declares a C variable that starts at the accumulator's identity. */
void declare_accumulator(struct kernel *k, struct graph *g, const char *name,
                         const struct accumulator *a, expr lane);
/* Declares a private array of zeros; with no `columns` it has one dimension. */
void declare_zeros(struct kernel *k, const char *type, const char *name, int rows, int columns);
void emit_store_at(struct kernel *k, struct graph *g, const struct store *store, const expr *point,
                   const expr *results, expr lane);

#endif
