#include "compiler/cache/digest.h"

#include <inttypes.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BYTES_BETWEEN_POLLS = 16 << 20
};

void digest_add(struct arena *arena, struct digest *digest, const void *data, size_t size)
{
    size_t done = 0;
    do {
        const size_t count = size - done < BYTES_BETWEEN_POLLS ? size - done : BYTES_BETWEEN_POLLS;
        const XXH128_hash_t part = XXH3_128bits(size > 0 ? (const char *)data + done : "", count);
        const uint64_t both[] = {digest->words[0], digest->words[1], part.low64, part.high64, size};
        const XXH128_hash_t whole = XXH3_128bits(both, sizeof both);
        *digest = (struct digest){{whole.low64, whole.high64}};
        done += count;
        arena_poll(arena);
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
