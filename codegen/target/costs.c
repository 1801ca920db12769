#include "codegen/target/costs.h"

#include <limits.h>

/* The next three are least-squares fits to what the tuner measures on an H200. GPUs that have not
 * been measured borrow them. */
static const struct tiled_costs h200_tiled = {
    .spare_registers = 19,
    .instructions_per_fetch = 27,
    .cycles_per_instruction = 0.62,
    .cycles_per_local_write = 0.029,
    .cycles_per_sum = 0.025,
    .cycles_per_sliced_sum = 0.038,
    .cost_of_unused_float = 0.8,
    .stalled_work = 0.3,
    .stalled_epilogue = 0.64,
    .last_wave = 0.65,
    .memory_latency = 700,
    .start_cycles = 1030,
    .launch_cycles = 10000,
};

static const struct attention_costs h200_attention = {
    .spare_registers = 24,
    .instructions_per_score = 12,
    .instructions_per_fetch = 6,
    .instructions_per_stage = 40,
    .cycles_per_instruction = 2,
    .cycles_per_staged_quad = 0.5,
    .cycles_per_sliced_sum = 8,
    .memory_latency = 1000,
    .stage_cycles = 300,
    .start_cycles = 1200,
    .many_queries = 6144,
    .enough_groups = 64,
    .long_walk = 1 << 16,
};

#define AS_ON_AN_H200S_UNIT                                                                        \
    .units = {.count = 132, .registers = 65536, .local_bytes = 232448, .reserved_bytes = 1024},    \
    .subgroup_products = 930, .registers_per_sum = 1.1, .subgroup_spare_registers = 45,            \
    .local_bytes_per_cycle = 163, .fetched_bytes_per_cycle = 60,                                   \
    .cycles_per_gathered_element = 0.257, .cycles_per_unpacked_element = 0.04,                     \
    .cycles_per_sum = 0.094, .cycles_per_sliced_sum = 0.057, .step_cycles = 25,                    \
    .launch_cycles = 8000

static const struct matrix_costs h200_matrix = {
    AS_ON_AN_H200S_UNIT,    .warpgroup_products = 3460, .warpgroup_spare_registers = 30,
    .memory_latency = 1270, .chained_points = 1 << 25,  .chained_matrix_points = 1 << 30,
    .chained_waves = 1.6,   .chained_registers = 80,
};

#define AS_ON_AN_H200                                                                              \
    .local_banks = 32, .line_bytes = 128, .sector_bytes = 32, .tiled = &h200_tiled,                \
    .attention = &h200_attention

/* Fitted to what the tuner measures on an H200. Tiles that fill it also fill smaller GPUs. */
#define LIKE_AN_H200                                                                               \
    .units = {.count = 132, .registers = 65536, .local_bytes = 220000}, .subgroup_size = 32,       \
    .lanes = 139, .dot_lanes = 64, .cycles_per_local_read = 0.078,                                 \
    .cycles_per_fetched_float = 0.096, .item_registers = 255, .staged_floats = 32,                 \
    .attention_registers = 255, .staged_quads = 16, .unrolled_steps = INT_MAX,                     \
    .window_floats = INT_MAX, .row_registers = MOST_ROW_REGISTERS, .flops_per_launch = 175e6,      \
    .flops_per_byte = 14, AS_ON_AN_H200

const struct gpu large_gpu = {LIKE_AN_H200, .matrix = &h200_matrix};

/* Prefetches into registers take as long as the tiled template's. Of 255 registers, ptxas keeps a
 * few for a window's guards. */
static const struct matrix_costs plain_h200_matrix = {AS_ON_AN_H200S_UNIT, .memory_latency = 700,
                                                      .item_registers = 232};
const struct gpu plain_large_gpu = {LIKE_AN_H200, .matrix = &plain_h200_matrix};

/* From the published figures of an RTX 2070; not measured. Its unit has half the lanes of an
 * H200's, and adds to floats at half its full rate. */
static const struct matrix_costs turing_matrix = {
    .units = {.count = 36, .registers = 65536, .local_bytes = 65536},
    .subgroup_products = 256,
    .registers_per_sum = 1.1,
    .subgroup_spare_registers = 45,
    .local_bytes_per_cycle = 64,
    .fetched_bytes_per_cycle = 24,
    .cycles_per_gathered_element = 0.5,
    .cycles_per_unpacked_element = 0.08,
    .cycles_per_sum = 0.19,
    .cycles_per_sliced_sum = 0.11,
    .memory_latency = 800,
    .step_cycles = 50,
    .launch_cycles = 8000,
    .item_registers = 255,
};

const struct gpu turing_gpu = {LIKE_AN_H200, .matrix = &turing_matrix};

/* From the published figures of an RX 6600 XT; not measured. Vega keeps only one wave on a SIMD if
 * that takes over 128 registers. */
#define AS_ON_AN_RX_6600_XT                                                                        \
    .units = {.count = 32, .registers = 65536, .local_bytes = 65536}, .subgroup_size = 32,         \
    .lanes = 64, .dot_lanes = 64, .cycles_per_local_read = 0.125, .cycles_per_fetched_float = 0.3, \
    .item_registers = 128, .staged_floats = 24, .rolled_steps = 16, .attention_registers = 112,    \
    .staged_quads = 3, .unrolled_steps = 2, .window_floats = 112, .row_registers = 64,             \
    .flops_per_launch = 40e6, .flops_per_byte = 14, AS_ON_AN_H200

const struct gpu amd_gpu = {AS_ON_AN_RX_6600_XT};

/* The matrix units of an RX 7800 XT, an RX 9070 XT and an MI210, from AMD's published figures; not
 * measured. A unit has half the lanes of an H200's, so work on single elements takes twice as long.
 * RDNA 3 reads each operand from local memory twice, once for each half of a wave. With 128 sums in
 * a work-item, the compiler overruns RDNA's 256 registers. */
#define AS_ON_AMDS_MATRIX_UNITS                                                                    \
    .item_registers = 192, .registers_per_sum = 1.25, .subgroup_spare_registers = 64,              \
    .fetched_bytes_per_cycle = 24, .cycles_per_gathered_element = 0.5,                             \
    .cycles_per_unpacked_element = 0.08, .cycles_per_sum = 0.19, .cycles_per_sliced_sum = 0.11,    \
    .memory_latency = 800, .step_cycles = 50, .launch_cycles = 10000

static const struct matrix_costs rdna3_matrix = {
    .units = {.count = 60, .registers = 65536, .local_bytes = 65536},
    .subgroup_products = 256,
    .local_bytes_per_cycle = 64,
    AS_ON_AMDS_MATRIX_UNITS,
};

static const struct matrix_costs rdna4_matrix = {
    .units = {.count = 64, .registers = 98304, .local_bytes = 65536},
    .subgroup_products = 512,
    .local_bytes_per_cycle = 128,
    AS_ON_AMDS_MATRIX_UNITS,
};

static const struct matrix_costs cdna_matrix = {
    .units = {.count = 104, .registers = 131072, .local_bytes = 65536},
    .subgroup_products = 512,
    .local_bytes_per_cycle = 128,
    AS_ON_AMDS_MATRIX_UNITS,
};

/* Their other kernels are those of `gpu-amd`, which a bundle then holds only once. */
const struct gpu rdna3_gpu = {AS_ON_AN_RX_6600_XT, .matrix = &rdna3_matrix};
const struct gpu rdna4_gpu = {AS_ON_AN_RX_6600_XT, .matrix = &rdna4_matrix};
const struct gpu cdna_gpu = {AS_ON_AN_RX_6600_XT, .matrix = &cdna_matrix};

/* From the published figures of Iris Xe and its successors; not measured. A thread's 4 KB of
 * registers leave each of eight work-items 128, and addresses take two each. */
#define LIKE_IRIS_XE                                                                               \
    .units = {.count = 8, .registers = 114688, .local_bytes = 65536}, .subgroup_size = 8,          \
    .lanes = 128, .dot_lanes = 128, .cycles_per_local_read = 0.125,                                \
    .cycles_per_fetched_float = 0.2, .item_registers = 112, .staged_floats = 16,                   \
    .attention_registers = 112, .staged_quads = 3, .unrolled_steps = 2, .window_floats = INT_MAX,  \
    .unrolled_depth = 4, .row_registers = 32, .flops_per_launch = 15e6, .flops_per_byte = 14,      \
    AS_ON_AN_H200

const struct gpu intel_gpu = {LIKE_IRIS_XE};

/* Arc's matrix kernels take 256 registers for each work-item, however few they need. */
#define LIKE_ANY_XMX                                                                               \
    .registers_per_sum = 0, .subgroup_spare_registers = 256, .cycles_per_gathered_element = 0.257, \
    .cycles_per_unpacked_element = 0.06, .cycles_per_sum = 0.094, .cycles_per_sliced_sum = 0.07,   \
    .memory_latency = 900, .step_cycles = 60, .launch_cycles = 12000, .item_registers = 256

/* From the published figures of an Arc A750 and an Arc B580; not measured. */
static const struct matrix_costs alchemist_matrix = {
    .units = {.count = 28, .registers = 131072, .local_bytes = 131072},
    .subgroup_products = 1024,
    .local_bytes_per_cycle = 128,
    .fetched_bytes_per_cycle = 32,
    LIKE_ANY_XMX,
};

static const struct matrix_costs battlemage_matrix = {
    .units = {.count = 20, .registers = 131072, .local_bytes = 131072},
    .subgroup_products = 2048,
    .local_bytes_per_cycle = 256,
    .fetched_bytes_per_cycle = 48,
    LIKE_ANY_XMX,
};

const struct gpu intel_alchemist = {LIKE_IRIS_XE, .matrix = &alchemist_matrix};
const struct gpu intel_battlemage = {LIKE_IRIS_XE, .matrix = &battlemage_matrix};

/* From Arm's and Qualcomm's guides; not measured. A Mali gives a work-item 64 registers at most.
 * The units are more than a phone has, as tiles that fill many also fill few. */
const struct gpu small_gpu = {
    .units = {.count = 64, .registers = 32768, .local_bytes = 65536},
    .subgroup_size = 16,
    .lanes = 64,
    .dot_lanes = 64,
    .cycles_per_local_read = 0.25,
    .cycles_per_fetched_float = 0.25,
    .item_registers = 64,
    .staged_floats = 12,
    .rolled_steps = 8,
    .attention_registers = 88,
    .staged_quads = 3,
    .spilling_attention = 2,
    .unrolled_steps = 2,
    .window_floats = 80,
    .row_registers = 16,
    .flops_per_launch = 15e6,
    .flops_per_byte = 14,
    AS_ON_AN_H200,
};

/* A recent x86-64 or AArch64 core. A driver takes about 40 cycles to start a work-item. */
const struct core usual_core = {
    .count = 8,
    .products_per_cycle = 2,
    .loads_per_cycle = 2,
    .product_latency = 4,
    .store_cycles = 4,
    .item_cycles = 4000,
    .unpacking_cycles = 4,
    .transform_cycles = 3,
};
