/* The contraction template for NVIDIA's matrix units, and its cost model.
 *
 * A team of `width` work-items, which is a warp or a warpgroup, keeps item_m x item_n sums. A ring
 * of `stages` tiles, each `tile_k` deep, is filled ahead of the products. As in the tiled template,
 * `slices` sets of teams may each take a part of every tile. */
#ifndef CODEGEN_TEMPLATES_MATRIX_NVIDIA_H
#define CODEGEN_TEMPLATES_MATRIX_NVIDIA_H

#include "codegen/templates/matrix/nvidia_tiles.h"

/* In nvidia_contraction.c. */
int matrix_group_size(const struct schedule *s);
/* For a sum of that many steps: a short one needs fewer stages. */
int matrix_local_bytes(const struct schedule *s, int element_bytes, double steps);
/* How many tiles are on their way while one is multiplied. */
int matrix_tiles_ahead(const struct schedule *s);
struct launch *write_matrix(const struct generator *gen, const struct contraction *c,
                            const struct schedule *s);

/* In nvidia_attention.c. */
extern const struct attention_template nvidia_attention;

/* In nvidia_cost.c. */
bool next_matrix_candidate(const struct target *target, struct schedule *s);
bool matrix_fits(const struct target *target, const struct product *p, const struct schedule *s);
double matrix_cycles(const struct target *target, const struct product *p,
                     const struct schedule *s);

/* In nvidia_chain.c. */
extern const struct chaining hopper_chaining;

#endif
