/* NVIDIA's matrix instructions in plain OpenCL C, written from the PTX manual, so that the kernels
 * that use them can be checked on any device. Copies and products finish at once here, so a missing
 * wait goes unnoticed. Groups start from the last to the first. */
#ifndef TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H
#define TESTS_UNIT_SOFTWARE_MATRIX_UNIT_H

#include "runtime/bundle.pb-c.h"

#include "base/arena.h"

/* Makes the manifest's plans run without a matrix unit. */
void use_software_matrix_unit(struct arena *arena, Bundle__Manifest *manifest);

#endif
