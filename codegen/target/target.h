/* A target is a kind of device, described by data. Each gets a plan of its own in a bundle. The
 * rest of codegen asks what a target can do and at what cost, never which kind of device it is. */
#ifndef CODEGEN_TARGET_TARGET_H
#define CODEGEN_TARGET_TARGET_H

#include "codegen/target/costs.h"

#include <stdbool.h>

enum device_kind {
    ANY_DEVICE,
    GPU_DEVICE,
    CPU_DEVICE
};

enum {
    SUBSTITUTE_TARGETS = 2,
    SURE_ALLOCATION_BYTES = 128 << 20 /* OpenCL promises a buffer of this size */
};

struct target {
    const char *name;
    bool must_be_named; /* a bundle has its plan only on request */

    /* Which devices should choose its plan. Only the runtime acts on these. */
    enum device_kind suits;
    const char *family;     /* as the runtime names it; NULL for any */
    int suits_vector_width; /* the least native width */

    /* What its kernels may use. */
    int vector_width;      /* floats in a vector */
    int vector_registers;  /* that one work-item may fill */
    bool has_local_memory; /* and barriers, so that the work-items of a group can cooperate */
    bool may_shuffle;      /* a kernel may try subgroup reductions, behind guards */
    int group_size;        /* the most work-items that cooperate; 1 without local memory */
    int local_bytes;
    bool limits_built_kernels;             /* often, so a large kernel must have substitutes */
    bool has_large_private_memory;         /* a work-item may keep hundreds of KB in arrays */
    int most_loop_steps;                   /* in one work-item; 0 if there is no limit */
    const struct matrix_unit *matrix_unit; /* or NULL */
    int matrix_local_bytes;                /* what that unit's kernels may use */
    bool needs_mixed_signs;                /* an integer product must have u8 rows and i8 columns */
    /* NULL, or the target whose products that unit must match and beat on a device before the plan
     * runs there (codegen/bundle/trials.h). */
    const char *plain;

    /* What makes its kernels fast. */
    int busy_items;              /* work-items that it takes to keep the device busy */
    int efficient_group_size;    /* a smaller group would leave lanes idle */
    int cache_bytes;             /* of one core, which kernels block and prefetch for; or 0 */
    bool runs_items_serially;    /* on a few cores, so few long work-items beat many short ones */
    bool has_slow_builtins;      /* exp, tanh and erf are slower than a polynomial in vectors */
    bool has_unaligned_vectors;  /* a vector of floats is as quick to move at any address */
    bool doubles_narrow_vectors; /* a load takes as long for 4 halves or bytes as for 8 */
    bool widens_bytes_quickly;   /* a vector of them becomes floats as it is loaded */
    bool widens_halves_slowly;   /* a scalar one takes several instructions to become a float */
    bool waits_for_loads_early; /* unless kept from it, its compiler waits for them one at a time */
    const struct gpu *gpu;      /* the costs of a target with local memory, */
    const struct core *core;    /* or else those of one without */
};

/* The matrix units that the table names. A target only points at one, and does not look inside. */
extern const struct matrix_unit intel_dpas8;
extern const struct matrix_unit intel_dpas16;
extern const struct matrix_unit nvidia_plain;
extern const struct matrix_unit nvidia_sm75;
extern const struct matrix_unit nvidia_sm80;
extern const struct matrix_unit nvidia_sm90;
extern const struct matrix_unit amd_gfx11;
extern const struct matrix_unit amd_gfx12;
extern const struct matrix_unit amd_cdna;
extern const struct matrix_unit amd_dot;

/* Best first. */
extern const struct target targets[];
extern const int target_count;

/* Largest first. They have no plans, only single kernels: see codegen/plan/substitutes.c. */
extern const struct target substitute_targets[SUBSTITUTE_TARGETS];

/* NULL if there is none of that name. */
const struct target *find_target(const char *name);

#endif
