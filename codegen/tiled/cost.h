/* The time that a tiled contraction takes on a large GPU. */
#ifndef CODEGEN_TILED_COST_H
#define CODEGEN_TILED_COST_H

#include "codegen/tiled/tiling.h"

/* Steps through the schedules worth considering, starting from all zeros. False at the end. */
bool next_tiled_candidate(const struct target *target, struct schedule *s);
double tiled_cycles(const struct product *p, const struct schedule *s);

#endif
