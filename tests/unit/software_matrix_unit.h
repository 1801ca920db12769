/* Every target's matrix instructions in plain OpenCL C, so that the kernels that use them can be
 * checked on any device. NVIDIA's are written from the PTX manual, and the others follow from their
 * descriptions (described_unit.h).
 *
 * NVIDIA's are as unhelpful as the manual allows. An asynchronous copy spoils its destination at
 * once, but lands only when its batch is waited for, and only then does a warpgroup's product read
 * its tiles. So a wrong wait count gives wrong results. Groups start from the last to the first.
 * The fences (PUBLISH_TILES, BEGIN_PRODUCTS and SETTLE_*) do nothing, so only a real unit notices a
 * missing one.
 */
#ifndef TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H
#define TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H

#include "runtime/bundle.pb-c.h"

#include "codegen/units/unit.h"

/* Makes the manifest's plans run without a matrix unit. */
void use_software_matrix_unit(struct arena *arena, Bundle__Manifest *manifest);
/* The same for the source of a kernel, or of a whole program. One that uses no unit stays as it is.
 */
char *with_software_instructions(struct arena *arena, const char *source);

#endif
