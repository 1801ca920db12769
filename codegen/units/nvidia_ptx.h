/* NVIDIA's matrix and copy instructions, as macros that kernels call. Local memory is addressed in
 * bytes, by a uint, and only through these. A chunk is 16 aligned bytes.
 *
 *     DECLARE_TILES(name, bytes)        first in the kernel; `name` is an address, 1024-aligned
 *     COPY_CHUNK(to, from, is_inside)   starts a copy from global memory, or of zeros
 *     COMMIT_COPIES()                   closes a batch of copies, which may be empty
 *     AWAIT_COPIES(n)                   waits for all but this work-item's last n batches
 *     STORE_CHUNK(to, uint4)
 *     STORE_PAIR(to, x, y), LOAD_PAIR(x, y, from)     of floats
 *     pack_halves(low, high), round_to_tf32(bits)     give a uint
 *     pack_chunk(float8)                gives a uint4 of halves
 *
 * All 32 lanes of a warp run these together. With g = lane / 4 and t = lane % 4:
 *
 *     LOAD_FRAGMENTS(uint r[4], from)   lane 8q + i gives row i of 8x8 matrix q; r[q] takes the
 *                                       halves (g, 2t) and (g, 2t + 1)
 *     LOAD_TRANSPOSED_FRAGMENTS         the same, but (2t, g) and (2t + 1, g)
 *     MULTIPLY_F16(float *c, uint a[4], b0, b1)
 *                                       16x16 by 16x8. `a` holds the top left, bottom left, top
 *                                       right and bottom right; b0 and b1 are as loaded from
 *                                       [n][k]; c is (g, 2t), (g, 2t + 1), and the same at g + 8
 *     MULTIPLY_TF32                     the same, with a float for each two halves
 *     EXCHANGE(to, x, mask)             `to` takes the float x of lane ^ mask
 *
 * tests/unit/software_matrix_unit.c has them in plain OpenCL C, for machines with no such GPU. */
#ifndef CODEGEN_UNITS_NVIDIA_PTX_H
#define CODEGEN_UNITS_NVIDIA_PTX_H

#include "codegen/source/kernel.h"

enum {
    WARP = 32,
    WARPGROUP = 128,
    CHUNK_BYTES = 16,
    PLAIN_LOCAL_BYTES = 49152 /* more needs the edits of nvidia-sm90 */
};

/* Marks a line that the driver's compiler refuses, and that the runtime uncovers in its output. */
#define HOPPER_MARK "//sm_90a "

/* Writes DECLARE_TILES, or its like for more than PLAIN_LOCAL_BYTES. Gives the address. */
expr declare_tiles(struct kernel *k, struct graph *g, int bytes);
/* The definitions of the macros above. */
const char *warp_instructions(void);
/* Those of the warpgroup's: see nvidia_ptx.c. */
const char *warpgroup_instructions(struct arena *arena, int columns);
/* Puts definitions ahead of a finished kernel. */
void prepend_functions(struct graph *g, struct launch *launch, const char *functions);

#endif
