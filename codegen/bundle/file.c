/* The file round the manifest, as runtime/bundle/format.h lays it out. */
#include "codegen/bundle/manifest.h"

#include "runtime/bundle/format.h"

#include <errno.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Weights pass through here twice: for the checksum in the header, then into the file. */
struct sink {
    XXH3_state_t checksum;
    FILE *file;
    uint64_t position;
    bool failed;
};

static void put(struct sink *sink, const void *data, uint64_t bytes)
{
    if (!sink->file)
        XXH3_64bits_update(&sink->checksum, data, bytes);
    else if (!sink->failed)
        sink->failed = fwrite(data, 1, bytes, sink->file) != bytes;
    sink->position += bytes;
}

static void pad_to(struct sink *sink, uint64_t position)
{
    static const char zeros[BUNDLE_PAGE_BYTES];
    put(sink, zeros, position - sink->position);
}

static void put_weights(struct sink *sink, const struct shared *shared)
{
    const uint64_t start = sink->position;
    for (int i = 0; i < shared->weights.count; i++) {
        const Bundle__Weight *weight = shared->weights.items[i];
        if (shared->values.items[i]->whole)
            continue;
        pad_to(sink, start + weight->offset);
        put(sink, shared->values.items[i]->data, weight->bytes);
    }
}

/* Fills a section for each form, from `*end` on, and returns their bytes. */
static const uint8_t **pack_forms(struct arena *arena, const struct manifest *manifest,
                                  struct bundle_section *table, uint64_t *end)
{
    const uint8_t **packed = arena_array(arena, (size_t)manifest->forms.count, sizeof *packed);
    for (int i = 0; i < manifest->forms.count; i++) {
        const size_t bytes = bundle__manifest__get_packed_size(manifest->forms.items[i]);
        uint8_t *data = arena_alloc(arena, bytes);
        bundle__manifest__pack(manifest->forms.items[i], data);
        table[i] = (struct bundle_section){i == 0 ? SECTION_MANIFEST : SECTION_FORM, *end, bytes,
                                           XXH3_64bits(data, bytes)};
        packed[i] = data;
        *end += bytes;
    }
    return packed;
}

bool write_bundle(struct arena *arena, const struct manifest *manifest, FILE *out,
                  struct error *err)
{
    const int count = manifest->forms.count;
    const size_t table_bytes = ((size_t)count + 1) * sizeof(struct bundle_section);
    struct bundle_section *table = arena_alloc(arena, table_bytes);
    uint64_t end = sizeof(struct bundle_header) + table_bytes;
    const uint8_t **packed = pack_forms(arena, manifest, table, &end);
    struct sink weights = {0};
    XXH3_64bits_reset(&weights.checksum);
    put_weights(&weights, &manifest->shared);
    const uint64_t weights_at =
        (end + BUNDLE_PAGE_BYTES - 1) / BUNDLE_PAGE_BYTES * BUNDLE_PAGE_BYTES;
    table[count] = (struct bundle_section){SECTION_WEIGHTS, weights_at, weights.position,
                                           XXH3_64bits_digest(&weights.checksum)};
    struct bundle_header header = {.version = BUNDLE_VERSION,
                                   .section_count = (uint32_t)count + 1,
                                   .file_bytes = weights_at + weights.position,
                                   .table_checksum = XXH3_64bits(table, table_bytes)};
    memcpy(header.magic, BUNDLE_MAGIC, sizeof header.magic);

    struct sink file = {.file = out};
    put(&file, &header, sizeof header);
    put(&file, table, table_bytes);
    for (int i = 0; i < count; i++)
        put(&file, packed[i], table[i].bytes);
    pad_to(&file, weights_at);
    put_weights(&file, &manifest->shared);
    return !file.failed ||
           error_set(err, "cannot write the bundle: %s; free some space or choose another place",
                     strerror(errno));
}
