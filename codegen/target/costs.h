/* What the cost models know about a kind of device. These numbers decide which schedule a kernel
 * gets, and so its speed, but never whether it is correct. Times are in clock cycles. */
#ifndef CODEGEN_TARGET_COSTS_H
#define CODEGEN_TARGET_COSTS_H

enum {
    MOST_ROW_REGISTERS = 128
};

/* A compute unit runs whole work-groups: it is NVIDIA's SM, AMD's CU or Intel's Xe-core. */
struct compute_units {
    double count;
    double registers; /* this and the local (shared) memory are those of one unit */
    double local_bytes;
    double reserved_bytes; /* of local memory, which the driver adds to each group's own */
};

/* The tiled GEMM. */
struct tiled_costs {
    double spare_registers; /* that a work-item needs besides its sums and operands */
    double instructions_per_fetch;
    double cycles_per_instruction; /* of a work-item that has nothing to overlap with */
    double cycles_per_local_write;
    double cycles_per_sum; /* in the epilogue, without and with split-K */
    double cycles_per_sliced_sum;
    double cost_of_unused_float; /* in a fetched cache line, relative to a used one */
    double stalled_work;         /* the shares of the main loop and the epilogue spent waiting */
    double stalled_epilogue;
    double last_wave; /* how many waves a partly filled last one adds, on average */
    double memory_latency;
    double start_cycles;
    double launch_cycles;
};

/* Attention through local memory. A quad is a vector of four floats. */
struct attention_costs {
    double spare_registers;
    double instructions_per_score;
    double instructions_per_fetch;
    double instructions_per_stage;
    double cycles_per_instruction;
    double cycles_per_staged_quad; /* at least, however fast memory is */
    double cycles_per_sliced_sum;
    double memory_latency;
    double stage_cycles;
    double start_cycles;
    int many_queries;  /* from so many on, large tiles fill the device */
    int enough_groups; /* with fewer, several groups share the keys of a few rows, */
    int long_walk;     /* if their keys and values have more floats than this */
};

/* The GEMM on a matrix unit. Rates are those of one compute unit. */
struct matrix_costs {
    struct compute_units units;
    double subgroup_products; /* multiply-adds of halves in a cycle */
    double warpgroup_products;
    double registers_per_sum;
    double subgroup_spare_registers;
    double warpgroup_spare_registers;
    double local_bytes_per_cycle;
    double fetched_bytes_per_cycle;
    double cycles_per_gathered_element;
    double cycles_per_unpacked_element; /* of quantised weights */
    double cycles_per_sum;
    double cycles_per_sliced_sum;
    double memory_latency;
    double step_cycles;
    double launch_cycles;
    int item_registers; /* the most that a work-item may plan to use; 0 if there is no limit */

    /* A launch joins a chain only within these limits; a longer one would be slowed down. */
    double chained_points; /* of its loop nest, without and with the matrix unit */
    double chained_matrix_points;
    double chained_waves;
    double chained_registers; /* that a work-item of a chain usually takes */
};

struct gpu {
    struct compute_units units;
    int subgroup_size;            /* work-items that execute in lockstep: a warp, or a wavefront */
    int local_banks;              /* of local memory, each one float wide */
    int line_bytes;               /* of the cache */
    int sector_bytes;             /* the least that one access fetches */
    double lanes;                 /* multiply-adds that a unit starts in a cycle */
    double dot_lanes;             /* the same for dot products of four bytes */
    double cycles_per_local_read; /* of four floats, by one work-item */
    double cycles_per_fetched_float;
    double flops_per_launch; /* what the device could compute in the time of a launch */
    double flops_per_byte;   /* and in the time that it takes to move a byte */

    /* Limits for one work-item, which keep its registers from spilling. */
    int item_registers; /* in the tiled template, as its cost model counts them */
    int staged_floats;  /* that it fetches ahead there */
    int rolled_steps;   /* up to so many, its compiler would unroll them and hold all their tiles */
    int unrolled_depth; /* of a step there, or 0 for all: Intel's reads ahead until it spills */
    int attention_registers; /* as the first two, for attention */
    int staged_quads;
    int unrolled_steps; /* of attention's loops: compilers hold the loads of all of them at once */
    int window_floats;  /* that a pool or a depthwise convolution loads: AMD's holds them all */
    int row_registers;  /* for the elements of a row that is reduced */
    /* How many times slower an attention is past its limits, which a large head may have to pass; 0
     * if it is then left as three launches. */
    double spilling_attention;

    const struct tiled_costs *tiled;
    const struct attention_costs *attention;
    const struct matrix_costs *matrix; /* NULL if no target of this GPU has a matrix unit */
};

/* A core that runs one work-item at a time. Rates count vectors. */
struct core {
    double count;
    double products_per_cycle;
    double loads_per_cycle;
    double product_latency;
    double store_cycles;     /* to start the epilogue of a row of sums */
    double item_cycles;      /* of work that make the driver's cost of starting it negligible */
    double unpacking_cycles; /* for a vector of quantised weights */
    double transform_cycles; /* for a vector at one point of Winograd's transforms */
};

extern const struct gpu large_gpu;
extern const struct gpu plain_large_gpu;
extern const struct gpu turing_gpu;
extern const struct gpu amd_gpu;
extern const struct gpu rdna3_gpu;
extern const struct gpu rdna4_gpu;
extern const struct gpu cdna_gpu;
extern const struct gpu intel_gpu;
extern const struct gpu intel_alchemist;
extern const struct gpu intel_battlemage;
extern const struct gpu small_gpu;
extern const struct core usual_core;

#endif
