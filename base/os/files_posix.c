#define _DARWIN_C_SOURCE // NOLINT(bugprone-reserved-identifier): for times in nanoseconds

#include "base/os/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum {
    LONGEST_TRANSFER = 1 << 30 /* macOS refuses 2 GiB */
};

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static bool describe(const struct stat *found, struct os_status *status)
{
    *status = (struct os_status){
        .kind = S_ISREG(found->st_mode)   ? OS_REGULAR
                : S_ISDIR(found->st_mode) ? OS_FOLDER
                                          : OS_DEVICE,
        .size = (uint64_t)found->st_size,
        .volume = (uint64_t)found->st_dev,
        .number = found->st_ino,
        .written_at = nanoseconds(found->st_mtim),
        .changed_at = nanoseconds(found->st_ctim),
        .is_own = found->st_uid == geteuid() && !(found->st_mode & (S_IWGRP | S_IWOTH)),
    };
    return true;
}

bool os_path_status(const char *path, struct os_status *status)
{
    struct stat found;
    return stat(path, &found) == 0 && describe(&found, status);
}

bool os_file_status(os_file file, struct os_status *status)
{
    struct stat found;
    return fstat((int)file, &found) == 0 && describe(&found, status);
}

os_file os_open(const char *path, enum os_use use)
{
    static const int flags[] = {
        [OS_READ] = O_RDONLY,
        [OS_READ_NOW] = O_RDONLY | O_NONBLOCK,
        [OS_READ_RESOLVED] = O_RDONLY | O_NONBLOCK | O_NOFOLLOW,
        [OS_WRITE] = O_WRONLY,
    };
    return open(path, flags[use] | O_CLOEXEC);
}

void os_close(os_file file)
{
    const int cause = errno;
    if (file != OS_NO_FILE)
        (void)close((int)file);
    errno = cause;
}

static size_t limited(size_t size)
{
    return size < LONGEST_TRANSFER ? size : LONGEST_TRANSFER;
}

int64_t os_read(os_file file, void *data, size_t size)
{
    return read((int)file, data, limited(size));
}

int64_t os_read_at(os_file file, void *data, size_t size, uint64_t offset)
{
    return pread((int)file, data, limited(size), (off_t)offset);
}

int64_t os_write(os_file file, const void *data, size_t size)
{
    return write((int)file, data, limited(size));
}

int64_t os_write_at(os_file file, const void *data, size_t size, uint64_t offset)
{
    return pwrite((int)file, data, limited(size), (off_t)offset);
}

bool os_is_full(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

void os_touch(const char *path)
{
    (void)utimensat(AT_FDCWD, path, NULL, 0);
}

bool os_make_folder(const char *path, bool is_private)
{
    return mkdir(path, is_private ? S_IRWXU : 0777) == 0;
}

void os_list(const char *folder, struct os_listing *listing)
{
    listing->handle = opendir(folder);
}

bool os_next_name(struct os_listing *listing)
{
    const struct dirent *entry = listing->handle ? readdir(listing->handle) : NULL;
    return entry && snprintf(listing->name, sizeof listing->name, "%s", entry->d_name) >= 0;
}

void os_close_listing(struct os_listing *listing)
{
    if (listing->handle)
        (void)closedir(listing->handle);
}
