/* Small pieces of kernels, and measures of a node, that several templates need. */
#ifndef CODEGEN_TEMPLATES_COMMON_H
#define CODEGEN_TEMPLATES_COMMON_H

#include "codegen/templates/template.h"

/* In floats. On a GPU, a node whose large tensors all have narrow types gets more than usual. */
int widest_vector(const struct problem *p);
/* The same, unless that would leave too few work-items for the points of those axes. */
int first_width(const struct problem *p, uint64_t parallel_axes);
bool accumulates_floats(const struct node *node);
/* Declares a C variable that starts at the accumulator's identity. */
void declare_accumulator(struct kernel *k, struct graph *g, const char *name,
                         const struct accumulator *a, expr lane);
/* Declares a private array of zeros; with no `columns` it has one dimension. */
void declare_zeros(struct kernel *k, const char *type, const char *name, int rows, int columns);
/* Adds up the lanes of a C variable. Returns the name of the float. */
const char *sum_of_lanes(struct kernel *k, const char *vector, int width);
/* Asks a CPU to bring that element's line into its cache. The address may lie past the end. */
void emit_prefetch(struct kernel *k, const struct value *tensor, expr address);
void emit_store_at(struct kernel *k, struct graph *g, const struct store *store, const expr *point,
                   const expr *results, expr lane);

#endif
