#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier): for madvise
#include "provider/graph/store.h"

#include "provider/support/files.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    LEAST_SPILLED_BYTES = 1 << 20, /* less is not worth a file */
    ALIGNMENT = 64
};

/* A temporary file, mapped. */
struct spill {
    struct spill *next;
    const char *start;
    size_t bytes;
};

static size_t padded(size_t bytes)
{
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* Returns the file's contents, mapped for as long as the scope lasts; or NULL. */
static const char *spill(const struct scope *s, clonx_data_file *const *contents, size_t count,
                         size_t bytes)
{
    const int file = open_nameless_file(s);
    bool ok = file >= 0;
    for (size_t i = 0, offset = 0; ok && i < count; offset += padded(contents[i++]->bytes))
        ok = write_at(file, contents[i]->data, contents[i]->bytes, offset);
    if (ok)
        return map_and_close(s, file, bytes);
    if (file >= 0)
        (void)close(file);
    ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING,
            "%zu MB of weights stay in memory too, as no temporary file can be written; set TMPDIR "
            "to a folder with room",
            bytes >> 20);
    return NULL;
}

void store_add(const struct scope *s, struct store *store, clonx_data_file *const *contents,
               size_t count)
{
    const struct scope lasting = scope_into(s, store->pool);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += padded(contents[i]->bytes);
    const char *next = bytes < LEAST_SPILLED_BYTES ? NULL : spill(&lasting, contents, count, bytes);
    if (next)
        store->spills =
            scope_copy(&lasting, &(struct spill){store->spills, next, bytes}, sizeof(struct spill));
    for (size_t i = 0; i < count; i++) {
        clonx_data_file *each = contents[i];
        each->data = next ? next : scope_copy(&lasting, each->data, each->bytes);
        next = next ? next + padded(each->bytes) : NULL;
    }
}

void store_evict(const struct store *store)
{
    for (const struct spill *spill = store->spills; spill; spill = spill->next)
        (void)madvise((void *)spill->start, spill->bytes, MADV_DONTNEED);
}
