/* The template for reductions whose rows are shared among vector lanes or work-items. */
#ifndef CODEGEN_TEMPLATES_ROW_ROW_H
#define CODEGEN_TEMPLATES_ROW_ROW_H

#include "codegen/templates/common.h"

bool row_fits(const struct problem *p, const struct schedule *s);
void write_row(const struct problem *p, const struct schedule *s, struct step_list *out);

#endif
