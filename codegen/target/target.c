#include "codegen/target/target.h"

#include "codegen/templates/matrix/unit.h"

#include <limits.h>
#include <string.h>

/* Fitted to what the tuner measures on an H200. Tiles that fill it also fill smaller GPUs. */
static const struct gpu large_gpu = {
    .units = 132,
    .lanes = 139,
    .registers = 65536,
    .local_bytes = 220000,
    .cycles_per_local_read = 0.078,
    .cycles_per_fetched_float = 0.096,
    .item_registers = 255,
    .staged_floats = 32,
    .attention_registers = 255,
    .staged_quads = 16,
    .unrolled_steps = INT_MAX,
    .window_floats = INT_MAX,
    .row_registers = MOST_ROW_REGISTERS,
    .flops_per_launch = 175e6,
    .flops_per_byte = 14,
};

/* From the published figures of an RX 6600 XT; not measured. Vega keeps only one wave on a SIMD if
 * that takes over 128 registers. */
static const struct gpu amd_gpu = {
    .units = 32,
    .lanes = 64,
    .registers = 65536,
    .local_bytes = 65536,
    .cycles_per_local_read = 0.125,
    .cycles_per_fetched_float = 0.3,
    .item_registers = 128,
    .staged_floats = 24,
    .rolled_steps = 8,
    .attention_registers = 112,
    .staged_quads = 3,
    .unrolled_steps = 2,
    .window_floats = 112,
    .row_registers = 64,
    .flops_per_launch = 40e6,
    .flops_per_byte = 14,
};

/* From the published figures of Iris Xe and its successors; not measured. A thread's 4 KB of
 * registers leave each of eight work-items 128, and addresses take two each. */
static const struct gpu intel_gpu = {
    .units = 8,
    .lanes = 128,
    .registers = 114688,
    .local_bytes = 65536,
    .cycles_per_local_read = 0.125,
    .cycles_per_fetched_float = 0.2,
    .item_registers = 112,
    .staged_floats = 16,
    .attention_registers = 112,
    .staged_quads = 3,
    .unrolled_steps = 2,
    .window_floats = INT_MAX,
    .row_registers = 32,
    .flops_per_launch = 15e6,
    .flops_per_byte = 14,
};

#define LIKE_ANY_GPU                                                                               \
    .suits = GPU_DEVICE, .vector_width = 4, .vector_registers = 32, .group_size = 256,             \
    .local_bytes = 32768
#define LIKE_A_LARGE_GPU LIKE_ANY_GPU, .gpu = &large_gpu, .busy_items = 65536

const struct target targets[] = {
    {.name = "nvidia-sm90",
     LIKE_A_LARGE_GPU,
     .matrix_unit = &nvidia_sm90,
     .matrix_local_bytes = 229376},
    /* The driver counts 1 KB of its own towards the 48 KB that a kernel may have. */
    {.name = "nvidia-sm80",
     LIKE_A_LARGE_GPU,
     .matrix_unit = &nvidia_sm80,
     .matrix_local_bytes = 48128},
    {.name = "gpu-amd", .family = "amd", LIKE_ANY_GPU, .gpu = &amd_gpu, .busy_items = 16384},
    {.name = "gpu-intel", .family = "intel", LIKE_ANY_GPU, .gpu = &intel_gpu, .busy_items = 8192},
    {.name = "gpu", LIKE_A_LARGE_GPU},
    {.name = "cpu-wide",
     .suits = CPU_DEVICE,
     .suits_vector_width = 16,
     .vector_width = 16,
     .vector_registers = 32,
     .group_size = 1,
     .busy_items = 32},
    {.name = "cpu",
     .suits = CPU_DEVICE,
     .vector_width = 8,
     .vector_registers = 16,
     .group_size = 1,
     .busy_items = 32},
    {.name = "portable",
     .suits = ANY_DEVICE,
     .vector_width = 4,
     .vector_registers = 11,
     .group_size = 1,
     .busy_items = 4096},
};

const int target_count = COUNT_OF(targets);

const struct target *find_target(const char *name)
{
    for (int i = 0; i < target_count; i++) {
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    }
    return NULL;
}
