#include "codegen/target.h"

#include "codegen/matrix/unit.h"

#include <string.h>

#define LIKE_ANY_GPU                                                                               \
    .suits = GPU_DEVICE, .vector_width = 4, .vector_registers = 32, .group_size = 256,             \
    .local_bytes = 32768, .busy_items = 65536

const struct target targets[] = {
    {.name = "nvidia-sm90",
     LIKE_ANY_GPU,
     .matrix_unit = &nvidia_sm90,
     .matrix_local_bytes = 229376},
    /* The driver counts 1 KB of its own towards the 48 KB that a kernel may have. */
    {.name = "nvidia-sm80", LIKE_ANY_GPU, .matrix_unit = &nvidia_sm80, .matrix_local_bytes = 48128},
    {.name = "gpu", LIKE_ANY_GPU},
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
