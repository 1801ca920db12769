/* The file round the manifest, as runtime/format.h lays it out. */
#include "codegen/bundle/manifest.h"

#include "runtime/format.h"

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

static void put_weights(struct sink *sink, const struct manifest *manifest)
{
    const uint64_t start = sink->position;
    for (int i = 0; i < manifest->weights.count; i++) {
        const Bundle__Weight *weight = manifest->message.weights[i];
        if (manifest->weights.items[i]->whole)
            continue;
        pad_to(sink, start + weight->offset);
        put(sink, manifest->weights.items[i]->data, weight->bytes);
    }
}

bool write_bundle(struct arena *arena, const struct manifest *manifest, FILE *out,
                  struct error *err)
{
    const size_t manifest_bytes = bundle__manifest__get_packed_size(&manifest->message);
    uint8_t *packed = arena_alloc(arena, manifest_bytes);
    bundle__manifest__pack(&manifest->message, packed);
    struct sink weights = {0};
    XXH3_64bits_reset(&weights.checksum);
    put_weights(&weights, manifest);

    enum {
        SECTIONS = 2
    };
    const uint64_t manifest_at =
        sizeof(struct bundle_header) + SECTIONS * sizeof(struct bundle_section);
    const uint64_t weights_at = (manifest_at + manifest_bytes + BUNDLE_PAGE_BYTES - 1) /
                                BUNDLE_PAGE_BYTES * BUNDLE_PAGE_BYTES;
    const struct bundle_section table[SECTIONS] = {
        {SECTION_MANIFEST, manifest_at, manifest_bytes, XXH3_64bits(packed, manifest_bytes)},
        {SECTION_WEIGHTS, weights_at, manifest->weight_bytes,
         XXH3_64bits_digest(&weights.checksum)},
    };
    struct bundle_header header = {.version = BUNDLE_VERSION,
                                   .section_count = SECTIONS,
                                   .file_bytes = weights_at + manifest->weight_bytes,
                                   .table_checksum = XXH3_64bits(table, sizeof table)};
    memcpy(header.magic, BUNDLE_MAGIC, sizeof header.magic);

    struct sink file = {.file = out};
    put(&file, &header, sizeof header);
    put(&file, table, sizeof table);
    put(&file, packed, manifest_bytes);
    pad_to(&file, weights_at);
    put_weights(&file, manifest);
    return !file.failed ||
           error_set(err, "cannot write the bundle: %s; free some space or choose another place",
                     strerror(errno));
}
