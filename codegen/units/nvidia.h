/* What the files for NVIDIA's GPUs share. Their instructions are inline PTX, in macros that
 * tests/unit/software_matrix_unit.c also has in plain OpenCL C, for machines with no such GPU. */
#ifndef CODEGEN_UNITS_NVIDIA_H
#define CODEGEN_UNITS_NVIDIA_H

#include "codegen/units/unit.h"

enum {
    WARP = 32,
    WARPGROUP = 128
};

/* Marks a line of PTX that only the edited binary may have. The mark is a syntax error, so the
 * driver's first build stops once it has the PTX, and machine code is generated only once. */
#define HOPPER_MARK "?sm_90a? "

/* In nvidia.c. */
extern const char nvidia_definitions[];
extern const struct async_copy nvidia_copy;
extern const struct half_pairs nvidia_halves;
void declare_nvidia_tiles(struct kernel *k, int bytes);

/* In nvidia_wgmma.c. */
extern const struct mma wgmma_f16;
extern const struct mma wgmma_bytes;
struct launch *write_hopper_self_check(struct graph *g);

/* In nvidia_chain.c. */
extern const struct chaining hopper_chaining;

#endif
