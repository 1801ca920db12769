/* The template for contractions in which a work-group stages tiles in local memory. */
#ifndef CODEGEN_TEMPLATES_TILED_TILED_H
#define CODEGEN_TEMPLATES_TILED_TILED_H

#include "codegen/templates/ladder.h"
#include "codegen/tile/gemm.h"

enum {
    QUAD = 4 /* words in the vectors that it works with */
};

/* In template.c. Of the operands in local memory: one float, two halves or four bytes. */
int elements_in_word(const struct problem *p);

/* In kernel.c. */
int tiled_group_size(const struct schedule *s);
/* The schedule with a `tile_k` that counts words. */
struct schedule tiled_in_words(const struct problem *p, const struct schedule *s);
/* How many words one fetch of the operand brings, if each has `in_word` elements. */
int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand,
                  int in_word);
void write_tiled(const struct problem *p, const struct schedule *s, struct step_list *out);

/* In cost.c. */
void list_tiled_candidates(const struct problem *p, struct candidates *out);
double tiled_cycles(const struct problem *problem, const struct schedule *s);

#endif
