/* The template for reductions whose rows are shared among vector lanes or work-items. */
#ifndef CODEGEN_TEMPLATES_ROW_ROW_H
#define CODEGEN_TEMPLATES_ROW_ROW_H

#include "codegen/templates/common.h"

/* How many elements lie together, if the row lies in separate runs, as a GroupNorm's does with its
 * channels last. Otherwise NULL. */
expr row_run(struct graph *g, const struct node *node);
bool row_fits(const struct problem *p, const struct schedule *s);
void write_row(const struct problem *p, const struct schedule *s, struct step_list *out);

#endif
