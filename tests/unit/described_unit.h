/* A matrix unit in plain OpenCL C, written from its description. Each lane posts its fragments in
 * local memory, and computes the sums that the description says are its own from the values where
 * it says that they lie. That checks the kernels against the description, not the description
 * against the hardware. */
#ifndef TESTS_UNIT_DESCRIBED_UNIT_H
#define TESTS_UNIT_DESCRIBED_UNIT_H

#include "codegen/units/unit.h"

/* Puts that in place of the unit's definitions. Returns `source` itself if it has none of those, or
 * if `unit` is NULL. */
const char *with_described_unit(struct arena *arena, const struct matrix_unit *unit,
                                const char *source);

/* OpenCL C for pack_halves(), unpack_halves() and HALF_(word, i). */
extern const char software_halves[];

char *replace_all(struct arena *arena, const char *text, const char *find, const char *replace);

#endif
