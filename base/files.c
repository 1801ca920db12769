#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for O_TMPFILE and sync_file_range()

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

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
    struct stat status;
    return stat(path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

const char *path_join(struct arena *arena, const char *folder, const char *name)
{
    const bool needs_slash = *folder && folder[strlen(folder) - 1] != '/';
    return arena_printf(arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

const char *folder_of(struct arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_printf(arena, "%.*s", (int)(slash - path) + 1, path) : "./";
}

static bool make_folders(struct arena *arena, const char *path, mode_t mode, struct error *err)
{
    char *partial = arena_printf(arena, "%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const int cause = mkdir(partial, mode) == 0 ? 0 : errno;
        if (cause && !is_folder(partial))
            return error_set_as(err, ERROR_IO,
                                "%s: cannot make this folder: %s; choose another path", partial,
                                cause == EEXIST ? "a file has its name" : strerror(cause));
        *slash = '/';
    }
    return true;
}

bool folder_make(struct arena *arena, const char *path, struct error *err)
{
    return make_folders(arena, path, 0777, err);
}

/* An open file. Its arena closes it, and removes it if it is still under a temporary name. */
struct open_file {
    int descriptor;
    const char *temporary;
};

static void discard(void *resource)
{
    const struct open_file *file = resource;
    if (file->descriptor >= 0)
        (void)close(file->descriptor);
    if (file->temporary)
        (void)unlink(file->temporary);
}

static struct open_file *hold_file(struct arena *arena)
{
    struct open_file *file = arena_copy(arena, &(struct open_file){.descriptor = -1}, sizeof *file);
    arena_defer(arena, discard, file);
    return file;
}

/* A pipe does not tell its size, so the buffer may have to grow. A failure leaves errno set. */
static bool read_all(struct arena *arena, int descriptor, size_t limit, struct bytes *contents)
{
    struct stat status;
    size_t capacity = FIRST_READ_BYTES;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
        capacity += (size_t)status.st_size;
    for (*contents = (struct bytes){0}; contents->size < limit; capacity *= 2) {
        capacity = capacity < limit ? capacity : limit;
        uint8_t *buffer = arena_alloc(arena, capacity);
        if (contents->size > 0)
            memcpy(buffer, contents->data, contents->size);
        for (contents->data = buffer; contents->size < capacity; arena_poll(arena)) {
            const ssize_t got =
                read(descriptor, buffer + contents->size, capacity - contents->size);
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
    struct open_file *file = hold_file(&scratch);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const bool ok = file->descriptor >= 0 && read_all(arena, file->descriptor, limit, contents);
    const int cause = errno;
    arena_free(&scratch);
    const char *remedy = cause == EACCES   ? "check its permissions"
                         : cause == EISDIR ? "name a file in it"
                                           : "check the path";
    return ok ||
           error_set_as(err, ERROR_IO, "%s: cannot read it: %s; %s", path, strerror(cause), remedy);
}

static void unmap(void *resource)
{
    const struct bytes *mapping = resource;
    (void)munmap((void *)mapping->data, mapping->size);
}

bool file_map(struct arena *arena, const char *path, struct bytes *contents, struct stat *status)
{
    struct bytes *mapping = arena_alloc(arena, sizeof *mapping);
    /* Opening a named pipe would let its writer go on. */
    const int descriptor =
        is_regular_file(path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0)
        return false;
    void *data = MAP_FAILED;
    errno = 0;
    if (fstat(descriptor, status) == 0 && (uint64_t)status->st_size <= SIZE_MAX / 2)
        data = mmap(NULL, (size_t)status->st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    const int cause = errno;
    (void)close(descriptor);
    if (data == MAP_FAILED && cause == ENOMEM)
        arena_exhausted(arena);
    if (data == MAP_FAILED)
        return false;
    *contents = *mapping = (struct bytes){data, (size_t)status->st_size};
    arena_defer(arena, unmap, mapping);
    return true;
}

/* The functions from here on leave errno set if they fail. */
static bool write_all(struct arena *arena, int descriptor, struct pieces pieces)
{
    for (int i = 0; i < pieces.count; i++) {
        for (size_t done = 0; done < pieces.items[i].size; arena_poll(arena)) {
            const size_t left = pieces.items[i].size - done;
            const ssize_t put = write(descriptor, pieces.items[i].data + done,
                                      left < BYTES_BETWEEN_POLLS ? left : BYTES_BETWEEN_POLLS);
            if (put < 0 && errno != EINTR)
                return false;
            done += put > 0 ? (size_t)put : 0;
            /* The disk can work meanwhile, which leaves less for fsync() to wait for. */
            if (put >= EAGERLY_SYNCED_BYTES)
                (void)sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        }
    }
    return true;
}

/* A file without a name vanishes however the process ends, but not every system has them. Returns
 * the path by which linkat() can give it a name, or NULL. */
static const char *open_nameless(struct arena *arena, const char *folder, mode_t mode,
                                 struct open_file *file)
{
    file->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (file->descriptor < 0)
        return NULL;
    const char *alias = arena_printf(arena, "/proc/self/fd/%d", file->descriptor);
    if (path_exists(alias))
        return alias;
    (void)close(file->descriptor);
    file->descriptor = -1;
    return NULL;
}

/* Links the nameless file into the folder, or else creates a file there. */
static bool take_temporary_name(struct arena *arena, const char *folder, const char *nameless,
                                mode_t mode, struct open_file *file)
{
    for (int attempt = 0;; attempt++) {
        const char *name = arena_printf(arena, "%s.clonx-%ld-%d", folder, (long)getpid(), attempt);
        if (!nameless)
            file->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (nameless ? linkat(AT_FDCWD, nameless, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0
                     : file->descriptor >= 0)
            file->temporary = name;
        if (file->temporary || errno != EEXIST)
            return file->temporary != NULL;
    }
}

/* `old` describes the file at `path`, or is NULL if there is none. */
static bool replace(struct arena *arena, const char *path, const struct stat *old,
                    struct pieces pieces)
{
    struct open_file *file = hold_file(arena);
    const char *folder = folder_of(arena, path);
    const mode_t mode = old ? old->st_mode & 0777 : 0666;
    const char *nameless = open_nameless(arena, folder, mode, file);
    if (!nameless && !take_temporary_name(arena, folder, NULL, mode, file))
        return false;
    if (old)
        (void)fchmod(file->descriptor, mode); /* despite the umask; some file systems have none */
    if (!write_all(arena, file->descriptor, pieces) ||
        (fsync(file->descriptor) != 0 && errno != EINVAL) ||
        (nameless && !take_temporary_name(arena, folder, nameless, mode, file)) ||
        rename(file->temporary, path) != 0)
        return false;
    file->temporary = NULL;
    return true;
}

static bool write_to_path(struct arena *arena, const char *path, struct pieces pieces)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return replace(arena, path, NULL, pieces);
    if (S_ISREG(status.st_mode)) {
        char *resolved = arena_alloc(arena, PATH_MAX);
        return replace(arena, realpath(path, resolved) ? resolved : path, &status, pieces);
    }
    struct open_file *file = hold_file(arena);
    file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return file->descriptor >= 0 && write_all(arena, file->descriptor, pieces);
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
    const char *remedy = cause == ENOSPC || cause == EDQUOT || cause == EFBIG
                             ? "free some space or write elsewhere"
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
    (void)make_folders(&scratch, folder_of(&scratch, path), S_IRWXU, &ignored);
    char *temporary = arena_printf(&scratch, "%s%sXXXXXX", path, suffix);
    struct open_file *file = hold_file(&scratch);
    file->descriptor = mkostemp(temporary, O_CLOEXEC);
    file->temporary = file->descriptor >= 0 ? temporary : NULL;
    if (file->temporary &&
        write_all(&scratch, file->descriptor, (struct pieces){&contents, 1, 1}) &&
        rename(temporary, path) == 0)
        file->temporary = NULL;
    arena_free(&scratch);
}
