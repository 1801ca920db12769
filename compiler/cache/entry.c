/* An entry's file, which only the build that wrote it reads:
 *
 *     header | spans | notices | the bytes that the model lacks
 *
 * The spans, one after another, make the bundle. */
#include "compiler/cache/entry.h"

#include "frontend/files/tensor.h"
#include "runtime/bundle/format.h"

#include <string.h>

enum {
    OWN_BYTES = -1
};

struct header {
    struct digest checksum; /* of the key, and of all that follows this field */
    uint64_t span_count;
    uint64_t notice_bytes;
};

struct span {
    int64_t file; /* a position among the held files, or OWN_BYTES */
    uint64_t offset;
    uint64_t bytes;
};

struct encoder {
    struct arena *arena;
    const struct held_files *held;
    struct names tensors; /* a list of them for each start */
    LIST(struct span) spans;
    struct pieces own;
    uint64_t own_bytes;
};

/* Those that start as these bytes do, of which there are at least LEAST_STORED_BYTES. */
static struct pieces *tensors_like(struct encoder *e, struct bytes bytes)
{
    bool is_new = false;
    return memo_lookup(e->arena, &e->tensors, bytes.data, LEAST_STORED_BYTES, sizeof(struct pieces),
                       &is_new);
}

static bool lies_in_file(const struct encoder *e, struct bytes bytes, struct span *span)
{
    for (int i = 0; i < e->held->count; i++) {
        const struct bytes file = e->held->items[i].contents;
        const uintptr_t offset = (uintptr_t)bytes.data - (uintptr_t)file.data;
        if (offset < file.size && bytes.size <= file.size - offset) {
            *span = (struct span){i, offset, bytes.size};
            return true;
        }
    }
    return false;
}

/* Finds the model's own bytes for as much of a weight's start as it can. The frontend leaves
 * external data where it lies if it can, and copies the rest. */
static bool find_in_model(struct encoder *e, struct bytes weight, struct span *span)
{
    if (weight.size < LEAST_STORED_BYTES)
        return false;
    if (lies_in_file(e, weight, span))
        return true;
    const struct pieces *alike = tensors_like(e, weight);
    struct bytes longest = {0};
    for (int i = 0; i < alike->count; i++) {
        const struct bytes tensor = alike->items[i];
        if (tensor.size > longest.size && tensor.size <= weight.size &&
            memcmp(tensor.data, weight.data, tensor.size) == 0)
            longest = tensor;
    }
    return longest.data && lies_in_file(e, longest, span);
}

static void add_own(struct encoder *e, struct bytes piece)
{
    if (e->spans.count == 0 || e->spans.items[e->spans.count - 1].file != OWN_BYTES)
        list_push(e->arena, &e->spans, ((struct span){OWN_BYTES, e->own_bytes, 0}));
    e->spans.items[e->spans.count - 1].bytes += piece.size;
    e->own_bytes += piece.size;
    list_push(e->arena, &e->own, piece);
}

/* A pass may have put several of the model's tensors end to end. */
static void add_weight(struct encoder *e, struct bytes weight)
{
    for (struct span span; find_in_model(e, weight, &span);) {
        list_push(e->arena, &e->spans, span);
        weight = (struct bytes){weight.data + span.bytes, weight.size - (size_t)span.bytes};
    }
    if (weight.size > 0)
        add_own(e, weight);
}

/* A bundle's second piece is its table of sections, of which the weights are the last. */
static void add_bundle(struct encoder *e, struct pieces bundle)
{
    struct bundle_section weights;
    memcpy(&weights, bundle.items[1].data + bundle.items[1].size - sizeof weights, sizeof weights);
    ensure(e->arena, weights.kind == SECTION_WEIGHTS);
    for (int i = 0; i < bundle.count; i++)
        (e->own_bytes < weights.offset ? add_own : add_weight)(e, bundle.items[i]);
}

/* A text is a byte that tells whether there is one, and then any characters with their zero. */
static void put_text(struct arena *arena, struct pieces *to, const char *text)
{
    list_push(arena, to, ((struct bytes){(const uint8_t *)(text ? "+" : "-"), 1}));
    if (text)
        list_push(arena, to, ((struct bytes){(const uint8_t *)text, strlen(text) + 1}));
}

static const char *take_text(const char **next)
{
    if (*(*next)++ == '-')
        return NULL;
    const char *text = *next;
    *next += strlen(text) + 1;
    return text;
}

static struct bytes encode_notices(struct arena *arena, const struct entry_parts *parts)
{
    struct pieces texts = {0};
    for (int i = 0; i < parts->notices.list.count; i++) {
        const struct notice *notice = &parts->notices.list.items[i];
        put_text(arena, &texts, notice->message);
        put_text(arena, &texts, notice->about.node);
        put_text(arena, &texts, notice->about.option);
        put_text(arena, &texts, notice->about.subject);
    }
    return pieces_join(arena, texts);
}

static void decode_notices(struct arena *arena, const char *next, const char *end,
                           struct entry *entry)
{
    while (next < end) {
        struct notice notice = {.message = take_text(&next)};
        notice.about.node = take_text(&next);
        notice.about.option = take_text(&next);
        notice.about.subject = take_text(&next);
        list_push(arena, &entry->notices.list, notice);
    }
}

static struct digest checksum_of(struct arena *arena, struct digest key, struct bytes bytes)
{
    digest_add(arena, &key, bytes.data + sizeof key, bytes.size - sizeof key);
    return key;
}

struct bytes entry_encode(struct arena *arena, struct arena *scratch, struct digest key,
                          const struct held_files *held, const struct entry_parts *parts)
{
    struct encoder e = {.arena = scratch, .held = held};
    for (int i = 0; i < parts->tensors.count; i++) {
        struct pieces *alike = tensors_like(&e, parts->tensors.items[i]);
        list_push(scratch, alike, parts->tensors.items[i]);
    }
    add_bundle(&e, parts->bundle);

    const struct bytes notices = encode_notices(scratch, parts);
    const struct header header = {.span_count = (uint64_t)e.spans.count,
                                  .notice_bytes = notices.size};
    struct pieces file = {0};
    list_push(scratch, &file, ((struct bytes){(const uint8_t *)&header, sizeof header}));
    list_push(scratch, &file,
              ((struct bytes){(const uint8_t *)e.spans.items,
                              (size_t)e.spans.count * sizeof *e.spans.items}));
    list_push(scratch, &file, notices);
    for (int i = 0; i < e.own.count; i++)
        list_push(scratch, &file, e.own.items[i]);
    const struct bytes bytes = pieces_join(arena, file);
    ((struct header *)bytes.data)->checksum = checksum_of(arena, key, bytes);
    return bytes;
}

bool entry_decode(struct arena *arena, struct digest key, const struct held_files *held,
                  struct bytes bytes, struct entry *entry)
{
    const struct header *header = (const struct header *)bytes.data;
    if (bytes.size < sizeof *header ||
        !is_same_digest(header->checksum, checksum_of(arena, key, bytes)))
        return false;
    const struct span *spans = (const struct span *)(header + 1);
    const char *notices = (const char *)(spans + header->span_count);
    const uint8_t *own = (const uint8_t *)notices + header->notice_bytes;
    *entry = (struct entry){0};
    decode_notices(arena, notices, (const char *)own, entry);
    for (uint64_t i = 0, offset = 0; i < header->span_count; offset += spans[i++].bytes) {
        const uint8_t *file =
            spans[i].file == OWN_BYTES ? own : held->items[spans[i].file].contents.data;
        list_push(arena, &entry->pieces,
                  ((clonx_piece){offset, spans[i].bytes, file + spans[i].offset}));
    }
    return true;
}

static const char *entry_path(struct arena *arena, const char *folder, struct digest key)
{
    return arena_printf(arena, "%s/%s" CACHE_MODEL_SUFFIX, folder, digest_text(arena, key));
}

bool entry_load(struct arena *arena, const char *folder, struct digest key,
                const struct held_files *held, struct entry *entry)
{
    const char *path = entry_path(arena, folder, key);
    struct bytes bytes;
    struct os_status status;
    if (!file_map(arena, path, &bytes, &status) || !status.is_own ||
        !entry_decode(arena, key, held, bytes, entry))
        return false;
    /* Eviction goes by this time. */
    os_touch(path);
    return true;
}

void entry_store(struct arena *arena, const char *folder, struct digest key, struct bytes bytes)
{
    file_write_private(arena, entry_path(arena, folder, key), CACHE_UNFINISHED_SUFFIX, bytes);
}
