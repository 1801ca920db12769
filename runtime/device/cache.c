#include "runtime/device/cache.h"

#include "runtime/bundle/format.h"
#include "runtime/support/os.h"

#include <stdlib.h>
#include <string.h>

enum {
    MEGABYTE = 1000000,
    DEFAULT_MEGABYTES = 4000,
    MOST_ENTRIES = 4096, /* each new one costs a look at them all */
    MOST_DIGITS = 12,
    LONGEST_NAME = 63
};

struct entry {
    char name[LONGEST_NAME + 1];
    enum clx_entry_kind kind;
    uint64_t bytes;
    int64_t used_at;
};

struct listing {
    struct entry *items;
    size_t count;
    size_t capacity;
};

bool clx_print_cache_folder(struct clx_text *folder, const char *chosen)
{
    if (chosen && chosen[0]) {
        clx_print(folder, "%s", chosen);
    } else if (!clx_print_environment(folder, "CLONX_CACHE_DIR")) {
        if (!clx_print_cache_home(folder))
            return false;
        clx_print(folder, "clonx");
    }
    return !folder->failed;
}

bool clx_locate_cache(struct clx_text *folder, const clonx_model_options *options)
{
    return !(options->flags & CLONX_NO_CACHE) && clx_cache_limit() > 0 &&
           clx_print_cache_folder(folder, options->cache_dir);
}

uint64_t clx_environment_number(const char *name, uint64_t otherwise)
{
    struct clx_text text = {0};
    uint64_t number = otherwise;
    if (clx_print_environment(&text, name) && !text.failed && text.length <= MOST_DIGITS &&
        strspn(text.data, "0123456789") == text.length)
        number = strtoull(text.data, NULL, 10);
    free(text.data);
    return number;
}

uint64_t clx_cache_limit(void)
{
    return clx_environment_number("CLONX_CACHE_MB", DEFAULT_MEGABYTES) * MEGABYTE;
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* An unfinished entry counts as one, so what a killed writer leaves is evicted in its turn. */
static bool is_entry(const char *name, enum clx_entry_kind kind)
{
    static const char suffixes[][sizeof CACHE_PROGRAM_SUFFIX] = {
        CACHE_MODEL_SUFFIX, CACHE_PROGRAM_SUFFIX, CACHE_VERDICT_SUFFIX};
    if (strlen(name) > LONGEST_NAME || strspn(name, "0123456789abcdef") != CACHE_KEY_DIGITS)
        return false;
    const char *rest = after(name + CACHE_KEY_DIGITS, suffixes[kind]);
    return rest && (!*rest || after(rest, CACHE_UNFINISHED_SUFFIX));
}

static bool make_room(struct listing *listing)
{
    if (listing->count < listing->capacity)
        return true;
    const size_t capacity = 2 * listing->capacity + 16;
    struct entry *items = realloc(listing->items, capacity * sizeof *items);
    if (items)
        *listing = (struct listing){items, listing->count, capacity};
    return items != NULL;
}

static void list_entry(void *context, const char *name, uint64_t bytes, int64_t modified_at)
{
    struct listing *listing = context;
    for (enum clx_entry_kind kind = 0; kind < CLX_ENTRY_KINDS; kind++) {
        if (!is_entry(name, kind) || !make_room(listing))
            continue;
        struct entry *entry = &listing->items[listing->count++];
        *entry = (struct entry){.kind = kind, .bytes = bytes, .used_at = modified_at};
        memcpy(entry->name, name, strlen(name));
    }
}

static int newest_first(const void *a, const void *b)
{
    const int64_t first = ((const struct entry *)a)->used_at;
    const int64_t second = ((const struct entry *)b)->used_at;
    return (first < second) - (first > second);
}

static bool remove_entry(const char *folder, const struct entry *entry)
{
    struct clx_text path = {0};
    clx_print(&path, "%s/%s", folder, entry->name);
    const bool is_gone = !path.failed && clx_remove_file(path.data);
    free(path.data);
    return is_gone;
}

struct clx_cache_usage clx_trim_cache(const char *folder, uint64_t limit)
{
    struct clx_cache_usage usage = {0};
    struct listing listing = {0};
    clx_list_own_files(folder, list_entry, &listing);
    if (!listing.items)
        return usage;
    qsort(listing.items, listing.count, sizeof *listing.items, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const struct entry *entry = &listing.items[i];
        total += entry->bytes;
        if ((total > limit || limit == 0 || (i >= MOST_ENTRIES && limit < UINT64_MAX)) &&
            remove_entry(folder, entry))
            continue;
        usage.entries[entry->kind]++;
        usage.bytes[entry->kind] += entry->bytes;
    }
    free(listing.items);
    return usage;
}

void clx_store_entry(const char *path, const void *data, size_t bytes)
{
    const uint64_t limit = clx_cache_limit();
    struct clx_text folder = {0};
    clx_print(&folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    if (!folder.failed && bytes <= limit &&
        clx_replace_file(path, CACHE_UNFINISHED_SUFFIX, data, bytes))
        (void)clx_trim_cache(folder.data, limit);
    free(folder.data);
}
