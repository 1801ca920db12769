/* What quantisation shares with Cast. */
#ifndef FRONTEND_OPS_CAST_H
#define FRONTEND_OPS_CAST_H

#include "frontend/op.h"

/* To a narrow float type, where whatever is too large becomes its largest finite number. */
expr cast_saturating(struct graph *g, enum dtype type, expr x);

#endif
