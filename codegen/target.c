#include "codegen/target.h"

#include "ir/arena.h"

#include <string.h>

const struct target targets[] = {
    {.name = "gpu",
     .suits = GPU_DEVICE,
     .vector_width = 4,
     .vector_registers = 32,
     .group_size = 256,
     .local_bytes = 32768,
     .busy_items = 65536},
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
