/* The template for contractions in which a work-group stages tiles in local memory. */
#ifndef CODEGEN_TEMPLATES_TILED_TILED_H
#define CODEGEN_TEMPLATES_TILED_TILED_H

#include "codegen/templates/common.h"

int tiled_group_size(const struct schedule *s);
int tiled_local_bytes(const struct schedule *s);
bool tiled_fits(const struct target *target, const struct schedule *s);
/* How many floats one load of the operand fetches. */
int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand);
struct launch *write_tiled(const struct generator *gen, const struct contraction *c,
                           const struct schedule *s);

/* In cost.c. */
void list_tiled_candidates(const struct problem *p, struct candidates *out);
double tiled_cycles(const struct problem *problem, const struct schedule *s);

#endif
