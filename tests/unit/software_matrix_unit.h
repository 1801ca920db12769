/* NVIDIA's matrix instructions in plain OpenCL C, written from the PTX manual, so that the kernels
 * that use them can be checked on any device.
 *
 * It is as unhelpful as the manual allows. An asynchronous copy spoils its destination at once, but
 * lands only when its batch is waited for, and only then does a warpgroup's product read its tiles.
 * So a wrong wait count gives wrong results. Groups start from the last to the first. The fences
 * (PUBLISH_TILES, BEGIN_PRODUCTS and SETTLE_*) do nothing, so only a real unit notices a missing
 * one.
 */
#ifndef TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H
#define TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H

#include "runtime/bundle.pb-c.h"

#include "codegen/units/unit.h"

/* Makes the manifest's plans run without a matrix unit. */
void use_software_matrix_unit(struct arena *arena, Bundle__Manifest *manifest);
/* For other vendors' instructions, which need no emulation written by hand: each lane posts its
 * values where the description says that they lie, and computes the sums that it says are the
 * lane's. That checks the kernels against the description, not the description against the
 * hardware. `unit` may be NULL. */
void emulate_described_instructions(struct arena *arena, const struct matrix_unit *unit,
                                    Bundle__Manifest *manifest);

#endif
