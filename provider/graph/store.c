#include "provider/graph/store.h"

#include "base/os/environment.h"
#include "base/os/memory.h"
#include "provider/support/files.h"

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

static size_t total_bytes(clonx_data_file *const *contents, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += padded(contents[i]->bytes);
    return bytes;
}

/* Returns the file's contents, mapped for as long as the scope lasts; or NULL. */
static const char *spill(const struct scope *s, clonx_data_file *const *contents, size_t count,
                         size_t bytes)
{
    const os_file file = os_open_temporary();
    bool ok = file != OS_NO_FILE;
    for (size_t i = 0, offset = 0; ok && i < count; offset += padded(contents[i++]->bytes))
        ok = write_at(file, contents[i]->data, contents[i]->bytes, offset);
    const char *start = ok ? os_map(file, bytes, 0) : NULL;
    os_close(file);
    if (start)
        return keep_mapped(s, start, bytes);
    ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING,
            "%zu MB of weights stay in memory too, as no temporary file can be written; set TMPDIR "
            "(TMP on Windows) to a folder with room",
            bytes >> 20);
    return NULL;
}

/* Moves those that are not there to the front of the list, and counts them. */
static size_t find_in_model(const struct model_file *file, clonx_data_file **contents, size_t count)
{
    size_t missing = 0;
    for (size_t i = 0; i < count; i++) {
        const void *found = model_file_find(file, contents[i]->data, contents[i]->bytes);
        if (found)
            contents[i]->data = found;
        else
            contents[missing++] = contents[i];
    }
    return missing;
}

void store_add(const struct scope *s, struct store *store, const char *model_path,
               clonx_data_file **contents, size_t count)
{
    const struct scope lasting = scope_into(s, store->pool);
    if (model_path && !store->model_file && total_bytes(contents, count) >= LEAST_SPILLED_BYTES)
        store->model_file = model_file_open(&lasting, model_path);
    if (model_path && store->model_file)
        count = find_in_model(store->model_file, contents, count);
    const size_t bytes = total_bytes(contents, count);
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
        os_evict(spill->start, spill->bytes);
    if (store->model_file)
        model_file_evict(store->model_file);
}
