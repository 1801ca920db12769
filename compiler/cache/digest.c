#include "compiler/cache/digest.h"

#include "base/parallel.h"

#include <inttypes.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    PART_BYTES = 16 << 20,
    PARTS_AT_ONCE = 64
};

struct batch {
    const char *data;
    size_t size;
    XXH128_hash_t parts[PARTS_AT_ONCE];
};

static void hash_part(void *context, size_t index, struct arena *own)
{
    struct batch *batch = context;
    const size_t left = batch->size - index * PART_BYTES;
    (void)own;
    batch->parts[index] =
        XXH3_128bits(batch->data + index * PART_BYTES, left < PART_BYTES ? left : PART_BYTES);
}

/* Returns how many parts it has hashed. Threads take memory, and so need a heap. */
static size_t hash_batch(struct heap *heap, struct batch *batch)
{
    const size_t left = batch->size > 0 ? (batch->size - 1) / PART_BYTES + 1 : 1;
    const size_t most = heap ? PARTS_AT_ONCE : 1;
    const size_t count = left < most ? left : most;
    struct arena scratch = {.heap = heap};
    run_in_parallel(&scratch, count, hash_part, batch);
    arena_free(&scratch);
    return count;
}

void digest_add(struct arena *arena, struct digest *digest, const void *data, size_t size)
{
    size_t done = 0;
    do {
        struct batch batch = {size > 0 ? (const char *)data + done : "", .size = size - done};
        const size_t count = hash_batch(arena->heap, &batch);
        for (size_t i = 0; i < count; i++) {
            const XXH128_hash_t part = batch.parts[i];
            const uint64_t both[] = {digest->words[0], digest->words[1], part.low64, part.high64,
                                     size};
            const XXH128_hash_t whole = XXH3_128bits(both, sizeof both);
            *digest = (struct digest){{whole.low64, whole.high64}};
        }
        done += count * PART_BYTES;
    } while (done < size);
}

void digest_add_text(struct arena *arena, struct digest *digest, const char *text)
{
    digest_add(arena, digest, text, text ? strlen(text) + 1 : 0);
}

void digest_add_number(struct arena *arena, struct digest *digest, int64_t number)
{
    digest_add(arena, digest, &number, sizeof number);
}

bool is_same_digest(struct digest a, struct digest b)
{
    return a.words[0] == b.words[0] && a.words[1] == b.words[1];
}

const char *digest_text(struct arena *arena, struct digest digest)
{
    return arena_printf(arena, "%016" PRIx64 "%016" PRIx64, digest.words[0], digest.words[1]);
}
