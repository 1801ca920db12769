#include "base/files.h"

#include "base/os/draft.h"
#include "base/os/memory.h"
#include "base/os/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    FIRST_READ_BYTES = 4096,
    BYTES_BETWEEN_POLLS = 16 << 20,
    EAGERLY_SYNCED_BYTES = 4 << 20
};

bool bytes_start_with(struct bytes contents, const char *prefix)
{
    return contents.size >= strlen(prefix) && memcmp(contents.data, prefix, strlen(prefix)) == 0;
}

size_t pieces_size(struct pieces pieces)
{
    size_t size = 0;
    for (int i = 0; i < pieces.count; i++)
        size += pieces.items[i].size;
    return size;
}

void pieces_copy(struct arena *arena, struct pieces pieces, void *to)
{
    for (int i = 0; i < pieces.count; to = (char *)to + pieces.items[i++].size) {
        arena_poll(arena);
        memcpy(to, pieces.items[i].data, pieces.items[i].size);
    }
}

struct bytes pieces_join(struct arena *arena, struct pieces pieces)
{
    uint8_t *data = arena_alloc(arena, pieces_size(pieces));
    pieces_copy(arena, pieces, data);
    return (struct bytes){data, pieces_size(pieces)};
}

bool path_exists(const char *path)
{
    struct os_status status;
    return os_path_status(path, &status);
}

bool is_folder(const char *path)
{
    struct os_status status;
    return os_path_status(path, &status) && status.kind == OS_FOLDER;
}

bool is_regular_file(const char *path)
{
    struct os_status status;
    return os_path_status(path, &status) && status.kind == OS_REGULAR;
}

bool is_same_file(const char *a, const char *b)
{
    struct os_status first;
    struct os_status second;
    return os_path_status(a, &first) && os_path_status(b, &second) && first.kind == second.kind &&
           first.volume == second.volume && first.number == second.number;
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

const char *path_join(struct arena *arena, const char *folder, const char *name)
{
    const bool needs_slash = *os_base_name(folder) != '\0';
    return arena_printf(arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

const char *folder_of(struct arena *arena, const char *path)
{
    const int length = (int)(os_base_name(path) - path);
    return length > 0 ? arena_printf(arena, "%.*s", length, path) : "./";
}

static bool make_folders(struct arena *arena, const char *path, bool is_private, struct error *err)
{
    char *partial = arena_printf(arena, "%s/", path);
    for (char *end = strpbrk(partial + os_root_length(partial), os_separators); end;
         end = strpbrk(end + 1, os_separators)) {
        const char separator = *end;
        *end = '\0';
        const int cause = os_make_folder(partial, is_private) ? 0 : errno;
        if (cause && !is_folder(partial))
            return error_set_as(err, ERROR_IO,
                                "%s: cannot make this folder: %s; choose another path", partial,
                                cause == EEXIST ? "a file has its name" : strerror(cause));
        *end = separator;
    }
    return true;
}

bool folder_make(struct arena *arena, const char *path, struct error *err)
{
    return make_folders(arena, path, false, err);
}

static void close_listing(void *listing)
{
    os_close_listing(listing);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct file_names folder_list(struct arena *arena, const char *path)
{
    struct arena scratch = {.heap = arena->heap};
    struct os_listing *listing = arena_alloc(&scratch, sizeof *listing);
    struct file_names names = {0};
    os_list(path, listing);
    arena_defer(&scratch, close_listing, listing);
    while (os_next_name(listing))
        if (strcmp(listing->name, ".") != 0 && strcmp(listing->name, "..") != 0)
            list_push(arena, &names, arena_printf(arena, "%s", listing->name));
    arena_free(&scratch);
    if (names.count > 0)
        qsort(names.items, (size_t)names.count, sizeof *names.items, compare_names);
    return names;
}

static void close_file(void *file)
{
    os_close(*(os_file *)file);
}

/* The arena closes it. */
static os_file open_file(struct arena *arena, const char *path, enum os_use use)
{
    os_file *file = arena_copy(arena, &(os_file){OS_NO_FILE}, sizeof *file);
    arena_defer(arena, close_file, file);
    return *file = os_open(path, use);
}

/* A pipe does not tell its size, so the buffer may have to grow. A failure leaves errno set. */
static bool read_all(struct arena *arena, os_file file, size_t limit, struct bytes *contents)
{
    struct os_status status;
    size_t capacity = FIRST_READ_BYTES;
    if (os_file_status(file, &status) && status.kind == OS_REGULAR)
        capacity += (size_t)status.size;
    for (*contents = (struct bytes){0}; contents->size < limit; capacity *= 2) {
        capacity = capacity < limit ? capacity : limit;
        uint8_t *buffer = arena_alloc(arena, capacity);
        if (contents->size > 0)
            memcpy(buffer, contents->data, contents->size);
        for (contents->data = buffer; contents->size < capacity; arena_poll(arena)) {
            const int64_t got = os_read(file, buffer + contents->size, capacity - contents->size);
            if (got == 0 || (got < 0 && errno != EINTR))
                return got == 0;
            contents->size += got > 0 ? (size_t)got : 0;
        }
    }
    return true;
}

bool file_read(struct arena *arena, const char *path, size_t limit, struct bytes *contents,
               struct error *err)
{
    struct arena scratch = {.heap = arena->heap};
    const os_file file = open_file(&scratch, path, OS_READ);
    const bool ok = file != OS_NO_FILE && read_all(arena, file, limit, contents);
    const int cause = errno;
    arena_free(&scratch);
    const char *remedy = cause == EACCES   ? "check its permissions"
                         : cause == EBUSY  ? "close the program that is using it"
                         : cause == EISDIR ? "name a file in it"
                                           : "check the path";
    return ok ||
           error_set_as(err, ERROR_IO, "%s: cannot read it: %s; %s", path, strerror(cause), remedy);
}

static void unmap(void *resource)
{
    const struct bytes *mapping = resource;
    if (mapping->data)
        os_unmap(mapping->data, mapping->size);
}

/* The arena unmaps what is put there. */
static struct bytes *new_mapping(struct arena *arena)
{
    struct bytes *mapping = arena_alloc(arena, sizeof *mapping);
    arena_defer(arena, unmap, mapping);
    return mapping;
}

static bool map_whole(struct arena *arena, const char *path, bool is_held, struct bytes *contents,
                      struct os_status *status)
{
    struct bytes *mapping = new_mapping(arena);
    /* Opening a named pipe would let its writer go on. */
    const os_file file = is_regular_file(path) ? os_open(path, OS_READ_NOW) : OS_NO_FILE;
    if (file == OS_NO_FILE)
        return false;
    errno = 0;
    if (os_file_status(file, status) && status->size > 0 && status->size <= SIZE_MAX / 2) {
        mapping->size = (size_t)status->size;
        mapping->data = is_held ? os_hold(file, mapping->size) : os_map(file, mapping->size, 0);
    }
    os_close(file);
    if (!mapping->data && errno == ENOMEM)
        arena_exhausted(arena);
    if (mapping->data)
        *contents = *mapping;
    return mapping->data != NULL;
}

bool file_map(struct arena *arena, const char *path, struct bytes *contents,
              struct os_status *status)
{
    return map_whole(arena, path, false, contents, status);
}

bool file_hold(struct arena *arena, const char *path, struct bytes *contents,
               struct os_status *status)
{
    return map_whole(arena, path, true, contents, status);
}

const void *file_map_part(struct arena *arena, const char *path, enum os_use use, size_t size,
                          uint64_t offset)
{
    struct bytes *mapping = new_mapping(arena);
    const os_file file = os_open(path, use);
    if (file != OS_NO_FILE)
        *mapping = (struct bytes){os_map(file, size, offset), size};
    os_close(file);
    return mapping->data;
}

/* The functions from here on leave errno set if they fail. `draft` is the file's, or NULL. */
static bool write_all(struct arena *arena, os_file file, const struct os_draft *draft,
                      struct pieces pieces)
{
    for (int i = 0; i < pieces.count; i++) {
        for (size_t done = 0; done < pieces.items[i].size; arena_poll(arena)) {
            const size_t left = pieces.items[i].size - done;
            const int64_t put = os_write(file, pieces.items[i].data + done,
                                         left < BYTES_BETWEEN_POLLS ? left : BYTES_BETWEEN_POLLS);
            if (put < 0 && errno != EINTR)
                return false;
            done += put > 0 ? (size_t)put : 0;
            if (draft && put >= EAGERLY_SYNCED_BYTES)
                os_draft_hurry(draft);
        }
    }
    return true;
}

static void close_draft(void *draft)
{
    os_draft_close(draft);
}

/* The arena closes it. */
static struct os_draft *new_draft(struct arena *arena)
{
    struct os_draft *draft = arena_alloc(arena, sizeof *draft);
    draft->file = OS_NO_FILE;
    arena_defer(arena, close_draft, draft);
    return draft;
}

static bool write_to_path(struct arena *arena, const char *path, struct pieces pieces)
{
    struct os_status status;
    if (os_path_status(path, &status) && status.kind != OS_REGULAR) {
        const os_file device = open_file(arena, path, OS_WRITE);
        return device != OS_NO_FILE && write_all(arena, device, NULL, pieces);
    }
    char *resolved = arena_alloc(arena, OS_PATH_BYTES);
    struct os_draft *draft = new_draft(arena);
    return os_draft_open(draft, os_real_path(path, resolved) ? resolved : path) &&
           write_all(arena, draft->file, draft, pieces) && os_draft_keep(draft);
}

bool file_write_pieces(struct arena *arena, const char *path, struct pieces pieces,
                       struct error *err)
{
    if (is_folder(path))
        return error_set_as(err, ERROR_IO, "%s: is a folder; name a file in it", path);
    struct arena scratch = {.heap = arena->heap};
    const bool ok = write_to_path(&scratch, path, pieces);
    const int cause = errno;
    arena_free(&scratch);
    const char *remedy = os_is_full(cause) ? "free some space or write elsewhere"
                         : cause == EBUSY
                             ? "close the program that is using it"
                             : "choose a path in a folder that exists and that you may write to";
    return ok || error_set_as(err, ERROR_IO, "%s: cannot write it: %s; %s", path, strerror(cause),
                              remedy);
}

bool file_write(struct arena *arena, const char *path, const void *data, size_t size,
                struct error *err)
{
    return file_write_pieces(arena, path, (struct pieces){&(struct bytes){data, size}, 1, 1}, err);
}

void file_write_private(struct arena *arena, const char *path, const char *suffix,
                        struct bytes contents)
{
    struct arena scratch = {.heap = arena->heap};
    struct error ignored;
    (void)make_folders(&scratch, folder_of(&scratch, path), true, &ignored);
    struct os_draft *draft = new_draft(&scratch);
    if (os_draft_open_private(draft, path, suffix) &&
        write_all(&scratch, draft->file, NULL, (struct pieces){&contents, 1, 1}))
        (void)os_draft_keep(draft);
    arena_free(&scratch);
}
