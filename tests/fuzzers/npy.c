/* Fuzzes the .npy and .npz readers. What they accept must survive being written and read again. */
#include "cli/formats/npy.h"
#include "cli/formats/npz.h"

#include <stdlib.h>
#include <string.h>

static bool are_equal(const struct host_tensor *a, const struct host_tensor *b)
{
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->dims, b->dims, sizeof a->dims) == 0 &&
           memcmp(a->data, b->data, host_tensor_bytes(a)) == 0;
}

static void read_array(struct arena *arena, struct bytes file)
{
    struct error err;
    struct host_tensor tensor;
    struct host_tensor again;
    if (!npy_decode(arena, file, &tensor, &err))
        return;
    if (!npy_decode(arena, npy_encode(arena, &tensor), &again, &err) || !are_equal(&tensor, &again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes file = {data, size};
    struct arena arena = {0};
    struct error err;
    struct npz_list arrays;
    if (!bytes_start_with(file, ZIP_MAGIC))
        read_array(&arena, file);
    else if (npz_unpack(&arena, file, &arrays, &err))
        for (int i = 0; i < arrays.count; i++)
            read_array(&arena, arrays.items[i].npy);
    arena_free(&arena);
    return 0;
}
