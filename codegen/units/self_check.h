/* The kernel that a plan runs at load, to see that a matrix unit does what its description says. */
#ifndef CODEGEN_UNITS_SELF_CHECK_H
#define CODEGEN_UNITS_SELF_CHECK_H

#include "codegen/units/unit.h"

/* It runs as one group, and sets its one int to 1 if all is right. NULL if the unit needs none. */
struct launch *write_unit_check(struct graph *g, const struct matrix_unit *unit);

#endif
