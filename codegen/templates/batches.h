/* A model whose batch is typically 1, as is supposed of any dynamic one, may still be given many
 * samples. Where a static compile for those would choose another kernel, the node gets that too. */
#ifndef CODEGEN_TEMPLATES_BATCHES_H
#define CODEGEN_TEMPLATES_BATCHES_H

#include "codegen/templates/template.h"

enum {
    FAVOURED_BATCH = 32
};

/* Makes the graph's typical sizes those of a batch, or the model's own for 0. Returns the last. */
int64_t suppose_batch(struct graph *g, int64_t batch);
int64_t size_in_batch(struct graph *g, expr size, int64_t batch);

/* As match_template(), for a template that is not worthwhile at the typical sizes. It returns those
 * of the larger batches at which it is. */
expr match_larger_batches(const struct kernel_template *kind, const struct problem *asked,
                          struct problem **copy);
/* For `choose_variants`: what `choose` gives, and what it gives for larger batches. */
void choose_for_batches(const struct problem *p, struct variants *out);

#endif
