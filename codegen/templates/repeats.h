/* A network's layers repeat, and writing kernels is most of the compiler's work. So the launches of
 * one node serve every later node that does the same to other tensors. */
#ifndef CODEGEN_TEMPLATES_REPEATS_H
#define CODEGEN_TEMPLATES_REPEATS_H

#include "codegen/templates/template.h"

/* Appends what the template's `write` would. */
void write_or_repeat(const struct problem *p, const struct schedule *s, struct step_list *out);

#endif
