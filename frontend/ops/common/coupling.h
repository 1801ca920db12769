/* Pairwise coupling for SVMs: class probabilities from the chance that each beats each other. */
#ifndef FRONTEND_OPS_COMMON_COUPLING_H
#define FRONTEND_OPS_COMMON_COUPLING_H

#include "frontend/lowering/op.h"

/* From [row, class, rival], which is 0 for a class against itself, to [row, class]. The number of
 * classes is a constant. */
struct value *couple_chances(struct op *op, struct value *chances);

#endif
