/* How a template divides a node's work. A schedule changes speed, never meaning. */
#ifndef CODEGEN_TILE_SCHEDULE_H
#define CODEGEN_TILE_SCHEDULE_H

#include <stdbool.h>
#include <string.h>

enum template_kind {
    TEMPLATE_POINTWISE, /* each work-item computes whole outputs: maps, pools, depthwise */
    TEMPLATE_ROW,       /* vectors or work-items share a reduction: norms, softmax */
    TEMPLATE_TRANSPOSE, /* a map that reads tile_m along one axis, and writes tile_n along another
                         */
    TEMPLATE_MATVEC,    /* see codegen/templates/matvec/matvec.h */
    TEMPLATE_BLOCKED,   /* a contraction in registers */
    TEMPLATE_WINOGRAD,  /* a 3x3 convolution with fewer products: codegen/winograd/ */
    TEMPLATE_TILED,     /* a contraction through local memory */
    TEMPLATE_MATRIX,    /* the same, on a matrix unit */
    TEMPLATE_ATTENTION  /* see codegen/templates/attention/attention.h */
};

struct schedule {
    enum template_kind kind;
    int width;  /* floats in a vector; matrix: the work-items that share an instruction */
    int item_m; /* the rows and columns of output that one work-item, or those, compute */
    int item_n;
    int tile_m; /* tiled and matrix: those of a work-group, and the depth that it stages at once */
    int tile_n;
    int tile_k;
    int slices; /* row, tiled and matrix: the work-items that share one output's sum */
    int stages; /* matrix: the tiles that local memory holds */
};

static inline bool schedule_equal(const struct schedule *a, const struct schedule *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
