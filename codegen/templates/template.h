/* What the templates share. Each writes a kernel for a node, given a schedule that fits both, and
 * each family of them has a folder. */
#ifndef CODEGEN_TEMPLATES_TEMPLATE_H
#define CODEGEN_TEMPLATES_TEMPLATE_H

#include "codegen/lower/axes.h"
#include "codegen/lower/contraction.h"
#include "codegen/tile/schedule.h"

struct generator {
    struct graph *g;
    const struct target *target;
    const int64_t *largest_sizes;
    const struct schedule *forced; /* or NULL */
    bool is_tuned;                 /* `forced` is known to be fast only at the typical sizes */
};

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
