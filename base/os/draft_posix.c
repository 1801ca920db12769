// NOLINTBEGIN(bugprone-reserved-identifier): for mkostemp(), O_TMPFILE and sync_file_range()
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
// NOLINTEND(bugprone-reserved-identifier)

#include "base/os/draft.h"

#include "base/os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The path by which linkat() can give a nameless file a name. */
struct alias {
    char path[32];
};

static struct alias alias_of(os_file file)
{
    struct alias alias;
    (void)snprintf(alias.path, sizeof alias.path, "/proc/self/fd/%d", (int)file);
    return alias;
}

static bool name_beside(const char *path, const char *name, char *beside)
{
    errno = ENAMETOOLONG;
    return snprintf(beside, OS_PATH_BYTES, "%.*s%s", (int)(os_base_name(path) - path), path, name) <
           OS_PATH_BYTES;
}

#ifdef __linux__
/* A file without a name vanishes however the process ends, but not every file system has them. */
static os_file open_nameless(const char *path, mode_t mode)
{
    char folder[OS_PATH_BYTES];
    const os_file file = name_beside(path, ".", folder)
                             ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode)
                             : OS_NO_FILE;
    if (file != OS_NO_FILE && access(alias_of(file).path, F_OK) == 0)
        return file;
    os_close(file);
    return OS_NO_FILE;
}

void os_draft_hurry(const struct os_draft *draft)
{
    (void)sync_file_range((int)draft->file, 0, 0, SYNC_FILE_RANGE_WRITE);
}
#else
static os_file open_nameless(const char *path, mode_t mode)
{
    (void)path, (void)mode;
    return OS_NO_FILE;
}

void os_draft_hurry(const struct os_draft *draft)
{
    (void)draft;
}
#endif

/* Links the nameless file into the folder, or else creates a file there. */
static bool take_name(struct os_draft *draft, const char *name, mode_t mode)
{
    if (draft->file != OS_NO_FILE)
        return linkat(AT_FDCWD, alias_of(draft->file).path, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    draft->file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return draft->file != OS_NO_FILE;
}

static bool take_temporary_name(struct os_draft *draft, mode_t mode)
{
    int attempt = 0;
    do {
        char name[48];
        (void)snprintf(name, sizeof name, ".clonx-%ld-%d", (long)getpid(), attempt++);
        if (name_beside(draft->path, name, draft->temporary) &&
            take_name(draft, draft->temporary, mode))
            return true;
    } while (errno == EEXIST);
    draft->temporary[0] = '\0';
    return false;
}

bool os_draft_open(struct os_draft *draft, const char *path)
{
    struct stat old;
    const bool has_old = stat(path, &old) == 0;
    const mode_t mode = has_old ? old.st_mode & 0777 : 0666;
    *draft = (struct os_draft){open_nameless(path, mode), path, .is_durable = true};
    if (draft->file == OS_NO_FILE && !take_temporary_name(draft, mode))
        return false;
    if (has_old)
        (void)fchmod((int)draft->file, mode); /* despite the umask; some file systems have none */
    return true;
}

bool os_draft_open_private(struct os_draft *draft, const char *path, const char *suffix)
{
    *draft = (struct os_draft){OS_NO_FILE, .path = path};
    if (snprintf(draft->temporary, OS_PATH_BYTES, "%s%sXXXXXX", path, suffix) < OS_PATH_BYTES)
        draft->file = mkostemp(draft->temporary, O_CLOEXEC);
    if (draft->file == OS_NO_FILE)
        draft->temporary[0] = '\0';
    return draft->file != OS_NO_FILE;
}

bool os_draft_keep(struct os_draft *draft)
{
    if ((draft->is_durable && fsync((int)draft->file) != 0 && errno != EINVAL) ||
        (!draft->temporary[0] && !take_temporary_name(draft, 0)) ||
        rename(draft->temporary, draft->path) != 0)
        return false;
    draft->temporary[0] = '\0';
    return true;
}

void os_draft_close(struct os_draft *draft)
{
    const int cause = errno;
    os_close(draft->file);
    if (draft->temporary[0])
        (void)unlink(draft->temporary);
    errno = cause;
}
