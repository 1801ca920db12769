/* A map that joins tensors need not copy them: the kernels that compute the pieces can store them
 * straight into its result, which is then an assembled value. */
#ifndef CODEGEN_LOWER_CONCATS_H
#define CODEGEN_LOWER_CONCATS_H

#include "ir/attention.h"

/* Finds the maps that can go. The attentions are those that are fused. */
struct concats *survey_concats(struct graph *g, struct attention_list attentions);
/* Gives a piece's producer its store. A map that goes loses its own store, and what no producer
 * does for it is appended to the graph. */
void store_into_concats(struct concats *concats, struct node *node);

/* A copy of the map that covers only `extent` points of one axis, from `first` on. */
struct node *slice_map(struct graph *g, const struct node *map, expr axis, expr first, expr extent);

#endif
