/* A target is a kind of device, described by data. Each gets a plan of its own in a bundle. */
#ifndef CODEGEN_TARGET_H
#define CODEGEN_TARGET_H

#include <stdbool.h>

enum device_kind {
    ANY_DEVICE,
    GPU_DEVICE,
    CPU_DEVICE
};

struct target {
    const char *name;
    enum device_kind suits;
    int suits_vector_width; /* the least native width of the devices that should choose it */
    int vector_width;       /* floats in the widest vector that its kernels use */
    int vector_registers;   /* that one work-item may fill */
    int group_size;         /* the most work-items that cooperate; 1 if they never do */
    int local_bytes;
    int busy_items;                        /* work-items that it takes to keep the device busy */
    const struct matrix_unit *matrix_unit; /* or NULL */
    int matrix_local_bytes;                /* what that unit's kernels may use */
};

/* Best first. */
extern const struct target targets[];
extern const int target_count;

/* NULL if there is none of that name. */
const struct target *find_target(const char *name);

#endif
