/* The template for maps and small windows, in which each work-item computes whole outputs. */
#ifndef CODEGEN_TEMPLATES_POINTWISE_POINTWISE_H
#define CODEGEN_TEMPLATES_POINTWISE_POINTWISE_H

#include "codegen/templates/common.h"

extern const struct kernel_template pointwise_template;

bool pointwise_fits(const struct problem *p, const struct schedule *s);
void write_pointwise(const struct problem *p, const struct schedule *s, struct step_list *out);
/* One kernel for maps that do not read one another: each has a range of its work-items. */
struct launch *write_maps(const struct variant *maps, int count);

#endif
