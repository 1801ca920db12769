/* The GEMM on a matrix unit, for any instruction that codegen/units/mma.h can describe.
 *
 * A team of `width` work-items, which are the lanes of one instruction, keeps item_m x item_n sums.
 * The teams of a group cover tile_m x tile_n, and walk along k in steps of `tile_k`. With
 * asynchronous copies, local memory holds `stages` steps; without, it holds two. As in the
 * tiled template, `slices` sets of teams may each take a part of every step (split-K). */
#ifndef CODEGEN_TEMPLATES_MATRIX_MATRIX_H
#define CODEGEN_TEMPLATES_MATRIX_MATRIX_H

#include "codegen/templates/ladder.h"
#include "codegen/units/derived.h"
#include "codegen/units/fragments.h"
#include "codegen/units/unit.h"

/* In template.c. */
/* What its tile holds. */
enum dtype staged_type(const struct contraction *c, const struct operand *operand);
/* How an operand is staged. It is transposed if its tile is [k][own]. */
struct staging matrix_staging(struct graph *g, const struct contraction *c,
                              const struct operand *operand);
/* NULL if the target has none for that schedule. */
const struct mma *matrix_instruction(const struct problem *p, const struct schedule *s);

/* In tilings.c. */
void list_matrix_tilings(const struct problem *p, struct candidates *out);

/* In kernel.c. */
int matrix_group_size(const struct schedule *s);
/* For a sum of that many steps: a short one needs fewer buffers. */
int matrix_local_bytes(const struct mma *mma, const struct schedule *s, double steps);
/* How many steps are being fetched while one is multiplied. */
int matrix_steps_ahead(const struct mma *mma, const struct schedule *s);
/* What a work-item needs without asynchronous copies; 0 with them. */
int held_registers(const struct mma *mma, const struct schedule *s, double steps);
void write_matrix(const struct problem *p, const struct schedule *s, struct step_list *out);

/* In cost.c. */
double matrix_cycles(const struct problem *problem, const struct schedule *s);

#endif
