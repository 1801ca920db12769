/* Helpers for a node's loop nest: arithmetic on indices, ordering the axes by their strides in
 * memory, flattening several axes into one, and making nodes from parts of another. */
#ifndef CODEGEN_LOWER_AXES_H
#define CODEGEN_LOWER_AXES_H

#include "ir/graph.h"

/* Axes in the order of a loop nest: the last one moves fastest. */
struct axis_list {
    int count;
    expr axes[MAX_AXES];
};

/* (x / stride) mod count */
expr index_digit(struct graph *g, expr x, int stride, int count);
/* x / divisor, rounded down and rounded up */
expr index_quotient(struct graph *g, expr x, int64_t divisor);
expr index_ceiling(struct graph *g, expr x, int64_t divisor);
/* high * factor + low */
expr index_combine(struct graph *g, expr high, int64_t factor, expr low);

/* The axes in a mask, by falling stride in `address`. */
struct axis_list axes_by_stride(struct graph *g, const struct node *node, uint64_t mask,
                                expr address);
expr axes_extent(struct graph *g, const struct axis_list *list);
/* Sets `point[n]` for each axis n of the list to its `flat`th combination. */
void place_axes(struct graph *g, const struct axis_list *list, expr flat, expr *point);
/* The inverse: the number of the combination that the axes are at. */
expr flatten_axes(struct graph *g, const struct axis_list *list);

/* The address of the load in `e` that reads the largest tensor, or 0 if it has no load. A weight
 * counts as the smallest, unless it is indexed by data. */
expr main_address(struct graph *g, expr e);
/* The var_bit() of an axis with stride 1; 0 if there is none. */
uint64_t unit_stride_axis(struct graph *g, const struct node *node, expr address);
/* Whether every load in `e` is one aligned vector or one scalar, under guards that lanes share. */
bool loads_whole_vectors(struct graph *g, expr e, expr lane);

/* An expression of the node at a point, given the results of the accumulators that it uses. */
expr expr_at(struct graph *g, expr e, const expr *point, const expr *results);
struct accumulator accumulator_at(struct graph *g, const struct accumulator *a, const expr *point,
                                  const expr *results);
struct store store_at(struct graph *g, struct store store, const expr *point, const expr *results);

/* The outer axes, in the order in which the node's first result lies in memory. */
struct axis_list output_axes(struct graph *g, const struct node *node);
/* The address that a reduction mainly reads. */
expr row_address(struct graph *g, const struct node *node);
/* Whether neighbours in memory belong to different rows, so that vectors must lie across rows. */
bool rows_are_columns(struct graph *g, const struct node *node);

/* An index, found from data, from which on the inner axis adds nothing to the accumulator, because
 * a guard leaves its identity there. It uses no inner axis. NULL if there is none. */
expr useful_extent(struct graph *g, const struct node *node, const struct accumulator *a,
                   expr axis);

/* A new node that will do a part of another's work, and so has its origins. */
struct node *create_helper(struct graph *g, enum node_kind kind, const struct node *helped);
/* A copy of the map that covers only `extent` points of one axis, from `first` on. */
struct node *slice_map(struct graph *g, const struct node *map, expr axis, expr first, expr extent);
/* A map of a reduction's stores: either those that span its inner axes, or the others. Accumulator
 * n becomes `results[n]`, an expression of the reduction's outer axes. It is not in the graph. */
struct node *map_of_stores(struct graph *g, const struct node *node, const expr *results,
                           bool spanning);

#endif
