#include "compiler/cache/held.h"

#include "base/os/memory.h"
#include "frontend/files/tensor.h"

enum {
    MOST_HELD_FILES = 16384 /* Linux allows a process four times as many mappings */
};

static struct bytes hold(struct arena *arena, struct held_file file, struct held_files *held,
                         struct digest *key)
{
    digest_add(arena, &file.digest, file.contents.data, file.contents.size);
    digest_add(arena, key, &file.digest, sizeof file.digest);
    if (file.path)
        file.change = arena_printf(
            arena, "%s: the file has been written to since the model was opened; open it again",
            file.path);
    list_push(arena, held, file);
    return file.contents;
}

/* Bytes that come with a path may be the application's own mapping of that file. */
static struct held_file borrow(struct bytes contents, const char *path)
{
    struct held_file file = {contents, .path = path};
    if (path && !os_path_status(path, &file.status))
        file.path = NULL;
    return file;
}

static void hold_model(struct arena *arena, struct onnx_source *source, struct held_files *held,
                       struct digest *key)
{
    struct held_file file = {.path = source->path};
    if (source->contents.data)
        file = borrow(source->contents, source->path);
    else
        file.is_mapped = file_hold(arena, file.path, &file.contents, &file.status);
    if (file.contents.data)
        source->contents = hold(arena, file, held, key);
}

static void hold_data(struct arena *arena, struct onnx_source *source, const char *location,
                      struct held_files *held, struct digest *key)
{
    const struct data_file *given = find_data_file(source, location);
    struct held_file file = {0};
    if (given) {
        file = borrow(given->contents, source->path);
    } else {
        file.is_mapped =
            source->path && held->count < MOST_HELD_FILES &&
            hold_data_file(arena, source->path, location, &file.contents, &file.status);
        if (!file.is_mapped)
            return;
        file.path = path_join(arena, folder_of(arena, source->path), location);
        list_push(arena, &source->data_files, ((struct data_file){location, file.contents}));
    }
    digest_add_text(arena, key, location);
    hold(arena, file, held, key);
}

void hold_source(struct arena *arena, struct onnx_source *source, struct held_files *held,
                 struct digest *key)
{
    hold_model(arena, source, held, key);
    const struct locations locations = find_data_locations(arena, source);
    for (int i = 0; i < locations.list.count; i++)
        hold_data(arena, source, locations.list.items[i], held, key);
    digest_add_number(arena, key, held->count);
}

/* No program can set the time of a file's last change of status, which every write advances. A
 * file that has lost its name may still be written to under another. */
static bool has_changed(struct arena *arena, const struct held_file *file, bool trusts_times)
{
    const struct os_status *then = &file->status;
    struct os_status now;
    if (trusts_times && os_path_status(file->path, &now) && now.volume == then->volume &&
        now.number == then->number && now.size == then->size && now.changed_at == then->changed_at)
        return false;
    if (file->contents.size > 0 && !os_is_readable(file->contents.data + file->contents.size - 1))
        return true;
    struct digest digest = {0};
    digest_add(arena, &digest, file->contents.data, file->contents.size);
    return !is_same_digest(digest, file->digest);
}

const char *find_change(struct arena *arena, const struct held_files *held, bool trusts_times)
{
    for (int i = 0; i < held->count; i++)
        if (held->items[i].path && has_changed(arena, &held->items[i], trusts_times))
            return held->items[i].change;
    return NULL;
}

void evict_held(const struct held_files *held)
{
    for (int i = 0; i < held->count; i++)
        if (held->items[i].is_mapped)
            os_evict(held->items[i].contents.data, held->items[i].contents.size);
}
