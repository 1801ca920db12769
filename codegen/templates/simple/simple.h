/* The templates for maps and reductions: pointwise, transpose and row. */
#ifndef CODEGEN_TEMPLATES_SIMPLE_SIMPLE_H
#define CODEGEN_TEMPLATES_SIMPLE_SIMPLE_H

#include "codegen/templates/template.h"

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

/* In floats. On a GPU, a node whose large tensors all have narrow types gets more than usual. */
int widest_vector(const struct generator *gen, const struct node *node);
struct schedule choose_simple_schedule(const struct generator *gen, const struct node *node);

#endif
