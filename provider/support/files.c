#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier): for madvise
#include "provider/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

const char *absolute_path(const struct scope *s, const char *path)
{
    char folder[PATH_MAX];
    if (path[0] == '/' || !getcwd(folder, sizeof folder))
        return scope_printf(s, "%s", path);
    return scope_printf(s, "%s/%s", folder, path);
}

const char *base_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

const char *path_beside(const struct scope *s, const char *path, const char *location)
{
    if (location[0] == '/' || strstr(scope_printf(s, "/%s/", location), "/../"))
        return NULL;
    return scope_printf(s, "%.*s%s", (int)(base_name(path) - path), path, location);
}

int open_nameless_file(const struct scope *s)
{
    /* /tmp is often held in memory, and /var/tmp is not. */
    const char *folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        if (!folders[i] || !*folders[i])
            continue;
        char *path = scope_printf(s, "%s/clonx-XXXXXX", folders[i]);
        const int file = mkstemp(path);
        if (file >= 0) {
            (void)unlink(path);
            return file;
        }
    }
    return -1;
}

bool write_at(int file, const void *data, size_t bytes, size_t offset)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t written =
            pwrite(file, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

struct mapping {
    void *start;
    size_t bytes;
};

static void unmap(const OrtApi *api, void *resource)
{
    (void)api;
    const struct mapping *mapping = resource;
    (void)munmap(mapping->start, mapping->bytes);
}

const void *map_and_close(const struct scope *s, int file, size_t bytes)
{
    if (file < 0)
        return NULL;
    const struct mapping mapping = {mmap(NULL, bytes, PROT_READ, MAP_SHARED, file, 0), bytes};
    (void)close(file);
    if (mapping.start == MAP_FAILED)
        return NULL;
    scope_defer(s, unmap, scope_copy(s, &mapping, sizeof mapping));
    return mapping.start;
}

void evict_mapping(const void *start, size_t bytes)
{
    (void)madvise((void *)start, bytes, MADV_DONTNEED);
}

bool is_unchanged(const struct stat *then, const struct stat *now)
{
    return now->st_size == then->st_size && now->st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now->st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

void write_file(const struct scope *s, const char *path, const void *data, size_t bytes)
{
    const char *partial = scope_printf(s, "%s.%ld.partial", path, (long)getpid());
    const int file = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    const bool is_written = file >= 0 && write_at(file, data, bytes, 0);
    if (file >= 0 && close(file) == 0 && is_written && rename(partial, path) == 0)
        return;
    const int cause = errno;
    if (file >= 0)
        (void)unlink(partial);
    scope_fail(s, ort_error(s->ort, ORT_FAIL, "cannot write %s: %s", path, strerror(cause)));
}
