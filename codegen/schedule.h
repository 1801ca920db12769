/* How a template divides a node's work. A schedule changes speed, never meaning. */
#ifndef CODEGEN_SCHEDULE_H
#define CODEGEN_SCHEDULE_H

enum template_kind {
    TEMPLATE_POINTWISE, /* each work-item computes whole outputs: maps, pools, depthwise */
    TEMPLATE_ROW,       /* vectors or work-items share a reduction: norms, matrix-vector */
    TEMPLATE_BLOCKED,   /* a contraction in registers */
    TEMPLATE_TILED      /* a contraction through local memory */
};

struct schedule {
    enum template_kind kind;
    int width;  /* floats in a vector */
    int item_m; /* the rows and columns of output that one work-item computes */
    int item_n;
    int tile_m; /* tiled: those of a work-group, and the depth that it stages at once */
    int tile_n;
    int tile_k;
    int slices; /* row and tiled: the work-items that share one output's sum */
};

#endif
