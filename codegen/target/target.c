#include "codegen/target/target.h"

#include "base/arena.h"

#include <string.h>

#define LIKE_ANY_GPU                                                                               \
    .suits = GPU_DEVICE, .vector_width = 4, .vector_registers = 32, .group_size = 256,             \
    .efficient_group_size = 64, .local_bytes = 32768, .has_local_memory = true,                    \
    .doubles_narrow_vectors = true
#define LIKE_ANY_CPU                                                                               \
    .suits = CPU_DEVICE, .group_size = 1, .efficient_group_size = 1, .busy_items = 32,             \
    .cache_bytes = 512 * 1024, .runs_items_serially = true, .has_large_private_memory = true,      \
    .has_slow_builtins = true, .widens_bytes_quickly = true, .widens_halves_slowly = true,         \
    .has_unaligned_vectors = true, .needs_mixed_signs = true, .core = &usual_core
#define LIKE_A_LARGE_GPU LIKE_ANY_GPU, .gpu = &large_gpu, .busy_items = 65536
#define LIKE_AN_AMD_GPU                                                                            \
    .family = "amd", LIKE_ANY_GPU, .busy_items = 16384, .waits_for_loads_early = true,             \
    .may_shuffle = true
#define LIKE_AN_AMD_UNIT LIKE_AN_AMD_GPU, .plain = "gpu-amd", .matrix_local_bytes = 32768
#define LIKE_AN_INTEL_GPU LIKE_ANY_GPU, .may_shuffle = true, .busy_items = 8192
#define LIKE_AN_ARC LIKE_AN_INTEL_GPU, .plain = "gpu-intel", .matrix_local_bytes = 65536
#define LIKE_A_SMALL_GPU(items, bytes)                                                             \
    .suits = GPU_DEVICE, .vector_width = 4, .vector_registers = 12, .group_size = (items),         \
    .efficient_group_size = (items) / 2, .local_bytes = (bytes), .has_local_memory = true,         \
    .limits_built_kernels = true, .doubles_narrow_vectors = true, .gpu = &small_gpu,               \
    .busy_items = 16384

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
    {.name = "nvidia-plain",
     .must_be_named = true,
     LIKE_ANY_GPU,
     .gpu = &plain_large_gpu,
     .busy_items = 65536,
     .matrix_unit = &nvidia_plain,
     .matrix_local_bytes = 48128},
    {.name = "nvidia-sm75",
     LIKE_ANY_GPU,
     .gpu = &turing_gpu,
     .busy_items = 65536,
     .matrix_unit = &nvidia_sm75,
     .matrix_local_bytes = 48128,
     .plain = "gpu"},
    {.name = "amd-cdna", LIKE_AN_AMD_UNIT, .gpu = &cdna_gpu, .matrix_unit = &amd_cdna},
    {.name = "amd-gfx12", LIKE_AN_AMD_UNIT, .gpu = &rdna4_gpu, .matrix_unit = &amd_gfx12},
    {.name = "amd-gfx11", LIKE_AN_AMD_UNIT, .gpu = &rdna3_gpu, .matrix_unit = &amd_gfx11},
    {.name = "amd-dot", LIKE_AN_AMD_UNIT, .gpu = &amd_gpu, .matrix_unit = &amd_dot},
    {.name = "gpu-amd", LIKE_AN_AMD_GPU, .gpu = &amd_gpu},
    {.name = "intel-dpas16", LIKE_AN_ARC, .gpu = &intel_battlemage, .matrix_unit = &intel_dpas16},
    {.name = "intel-dpas8", LIKE_AN_ARC, .gpu = &intel_alchemist, .matrix_unit = &intel_dpas8},
    {.name = "gpu-intel", .family = "intel", LIKE_AN_INTEL_GPU, .gpu = &intel_gpu},
    {.name = "gpu-small", .family = "small", LIKE_A_SMALL_GPU(128, 16384)},
    {.name = "gpu", LIKE_A_LARGE_GPU},
    {.name = "cpu-wide",
     LIKE_ANY_CPU,
     .suits_vector_width = 16,
     .vector_width = 16,
     .vector_registers = 32},
    {.name = "cpu", LIKE_ANY_CPU, .vector_width = 8, .vector_registers = 16},
    /* Mesa's llvmpipe allows a work-item 65,535 loop iterations (runtime/model/loop_guard.h). */
    {.name = "portable",
     .suits = ANY_DEVICE,
     .vector_width = 4,
     .vector_registers = 11,
     .group_size = 1,
     .efficient_group_size = 64,
     .most_loop_steps = 40960,
     .needs_mixed_signs = true,
     .busy_items = 4096,
     .core = &usual_core},
};

const struct target substitute_targets[SUBSTITUTE_TARGETS] = {
    {.name = "64 work-items", LIKE_A_SMALL_GPU(64, 8192)},
    {.name = "32 work-items", LIKE_A_SMALL_GPU(32, 4096)},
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
