/* Lays out a bundle's file: its header, its manifests and its weights (runtime/bundle/format.h). */
#include "codegen/bundle/manifest.h"

#include "runtime/bundle/format.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct layout {
    struct arena *arena;
    struct pieces pieces;
    uint64_t position;
};

static void put(struct layout *layout, const void *data, uint64_t bytes)
{
    if (bytes > 0)
        list_push(layout->arena, &layout->pieces, ((struct bytes){data, bytes}));
    layout->position += bytes;
}

static void pad_to(struct layout *layout, uint64_t position)
{
    static const char zeros[BUNDLE_PAGE_BYTES];
    put(layout, zeros, position - layout->position);
}

static struct bundle_section put_form(struct layout *layout, uint32_t kind,
                                      const Bundle__Manifest *form)
{
    const size_t bytes = bundle__manifest__get_packed_size(form);
    uint8_t *data = arena_alloc(layout->arena, bytes);
    bundle__manifest__pack(form, data);
    put(layout, data, bytes);
    return (struct bundle_section){kind, layout->position - bytes, bytes, XXH3_64bits(data, bytes)};
}

static struct pieces list_weights(struct arena *arena, const struct shared *shared)
{
    struct layout layout = {.arena = arena};
    for (int i = 0; i < shared->weights.count; i++) {
        const Bundle__Weight *weight = shared->weights.items[i];
        if (shared->values.items[i]->whole)
            continue;
        pad_to(&layout, weight->offset);
        put(&layout, shared->values.items[i]->data, weight->bytes);
    }
    return layout.pieces;
}

static struct bundle_section put_weights(struct layout *layout, struct pieces weights)
{
    pad_to(layout,
           (layout->position + BUNDLE_PAGE_BYTES - 1) / BUNDLE_PAGE_BYTES * BUNDLE_PAGE_BYTES);
    const uint64_t start = layout->position;
    XXH3_state_t checksum = {0};
    XXH3_64bits_reset(&checksum);
    for (int i = 0; i < weights.count; i++) {
        arena_poll(layout->arena);
        put(layout, weights.items[i].data, weights.items[i].size);
        XXH3_64bits_update(&checksum, weights.items[i].data, weights.items[i].size);
    }
    return (struct bundle_section){SECTION_WEIGHTS, start, layout->position - start,
                                   XXH3_64bits_digest(&checksum)};
}

struct pieces lay_out_sections(struct arena *arena, Bundle__Manifest *const *forms, int count,
                               struct pieces weights)
{
    const size_t table_bytes = ((size_t)count + 1) * sizeof(struct bundle_section);
    struct bundle_header *header = arena_alloc(arena, sizeof *header);
    struct bundle_section *table = arena_alloc(arena, table_bytes);
    struct layout layout = {.arena = arena};
    put(&layout, header, sizeof *header);
    put(&layout, table, table_bytes);
    for (int i = 0; i < count; i++)
        table[i] = put_form(&layout, i == 0 ? SECTION_MANIFEST : SECTION_FORM, forms[i]);
    table[count] = put_weights(&layout, weights);
    *header = (struct bundle_header){.version = BUNDLE_VERSION,
                                     .section_count = (uint32_t)count + 1,
                                     .file_bytes = layout.position,
                                     .table_checksum = XXH3_64bits(table, table_bytes)};
    memcpy(header->magic, BUNDLE_MAGIC, sizeof header->magic);
    return layout.pieces;
}

struct pieces lay_out_bundle(struct arena *arena, const struct manifest *manifest)
{
    return lay_out_sections(arena, manifest->forms.items, manifest->forms.count,
                            list_weights(arena, &manifest->shared));
}
