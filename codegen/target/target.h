/* A target is a kind of device, described by data. Each gets a plan of its own in a bundle. */
#ifndef CODEGEN_TARGET_TARGET_H
#define CODEGEN_TARGET_TARGET_H

#include <stdbool.h>

enum device_kind {
    ANY_DEVICE,
    GPU_DEVICE,
    CPU_DEVICE
};

enum {
    SURE_ALLOCATION_BYTES = 128 << 20, /* OpenCL promises a buffer of this size */
    MOST_ROW_REGISTERS = 128
};

/* What the cost models know of a family of GPUs. A unit runs whole work-groups: it is NVIDIA's SM,
 * AMD's CU or Intel's Xe-core. */
struct gpu {
    double units;
    double lanes; /* this and the next four are for one unit */
    double registers;
    double local_bytes;
    double cycles_per_local_read; /* of four floats, by one work-item */
    double cycles_per_fetched_float;

    /* Limits for one work-item, which keep its registers from spilling. */
    int item_registers; /* in the tiled template, as its cost model counts them */
    int staged_floats;  /* that it fetches ahead there */
    int rolled_steps;   /* up to so many, its compiler would unroll them and hold all their tiles */
    int attention_registers; /* as the first two, for attention */
    int staged_quads;
    int unrolled_steps; /* of attention's loops: compilers hold the loads of all of them at once */
    int window_floats;  /* that a pool or a depthwise convolution loads: AMD's holds them all */
    int row_registers;  /* for the elements of a row that is reduced */

    double flops_per_launch; /* what it could compute in that time */
    double flops_per_byte;
};

struct target {
    const char *name;
    enum device_kind suits;
    const char *family;     /* of the devices that should choose it, as the runtime names it */
    int suits_vector_width; /* the least native width of the devices that should choose it */
    int vector_width;       /* floats in the widest vector that its kernels use */
    int vector_registers;   /* that one work-item may fill */
    int group_size;         /* the most work-items that cooperate; 1 if they never do */
    int local_bytes;
    int busy_items;                        /* work-items that it takes to keep the device busy */
    const struct gpu *gpu;                 /* NULL unless it suits those */
    const struct matrix_unit *matrix_unit; /* or NULL */
    int matrix_local_bytes;                /* what that unit's kernels may use */
};

/* Best first. */
extern const struct target targets[];
extern const int target_count;

/* NULL if there is none of that name. */
const struct target *find_target(const char *name);

#endif
