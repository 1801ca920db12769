/* The template for maps and small windows, in which each work-item computes whole outputs. */
#ifndef CODEGEN_TEMPLATES_POINTWISE_POINTWISE_H
#define CODEGEN_TEMPLATES_POINTWISE_POINTWISE_H

#include "codegen/templates/common.h"

extern const struct kernel_template pointwise_template;

/* Whether a map's vectors may straddle its rows, which takes that nothing broadcasts along them. */
bool lies_flat(struct graph *g, const struct node *node, int width);
/* Whether rows that hold no whole number of vectors are covered by vectors that overlap. */
bool overlaps_vectors(const struct problem *p, int width);
/* For a window: its main input and its first result. */
void prefetch_tensors(struct kernel *k, const struct problem *p, expr item, expr items);

bool pointwise_fits(const struct problem *p, const struct schedule *s);
void write_pointwise(const struct problem *p, const struct schedule *s, struct step_list *out);
/* One kernel for maps that do not read one another: each has a range of its work-items. */
struct launch *write_maps(const struct variant *maps, int count);

#endif
