/* Chooses the schedules of a template that gives each work-group a tile of a GEMM. With dynamic
 * shapes no one tiling is good for all, so up to three are compiled and the amount of work picks
 * one. They are chosen by the template's cost model, along a ladder of shapes that halves and
 * doubles the typical ones. */
#ifndef CODEGEN_TEMPLATES_LADDER_H
#define CODEGEN_TEMPLATES_LADDER_H

#include "codegen/templates/common.h"

/* How an operand reaches local memory. */
struct staging {
    int width;          /* elements in one load */
    bool is_transposed; /* it lies there as [k][own], where the template has a choice */
    bool is_computed;   /* it cannot simply be copied */
    int bits;           /* of each element, if it is unpacked from prefetched words; else 0 */
};

/* What a cost model knows of a contraction. */
struct product {
    double batch;
    double m;
    double n;
    double k;
    struct staging a;
    struct staging b;
    int element_bytes; /* in local memory */
};

/* For `prepare`: stores operand A in that type first, if so many columns of tiles would each
 * compute it again that a launch costs less. */
void store_reused_rows(struct problem *p, enum dtype type);
/* For `prepare`: makes the product, with the typical sizes filled in, the problem's view. */
void set_product(struct problem *p, struct product product);
/* For `choose_variants`. */
void choose_along_ladder(const struct problem *p, struct variants *out);
/* For `candidates`: describes how the operands are staged. */
const char *describe_staging(const struct problem *p);

#endif
