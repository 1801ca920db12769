#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for ST_NOEXEC
#endif

#include "runtime/device/pocl_cache.h"

#ifdef __linux__

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

struct path {
    char text[1024];
};

static const char variable[] = "POCL_CACHE_DIR";

static struct path join(const char *start, const char *rest)
{
    struct path path;
    return snprintf(path.text, sizeof path.text, "%s%s", start, rest) < 0 ? (struct path){""}
                                                                          : path;
}

/* By PoCL's own rules. */
static struct path find_cache(void)
{
    const char *chosen = getenv(variable);
    const char *caches = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (chosen)
        return join(chosen, "");
    if (caches && caches[0])
        return join(caches, "/pocl/kcache");
    return home ? join(home, "/.cache/pocl/kcache") : join("/tmp", "/pocl/kcache");
}

/* Why the folder can be neither written nor made, as an errno; or 0. */
static int find_obstacle(struct path path)
{
    while (access(join(path.text, "/").text, W_OK | X_OK) != 0) {
        char *slash = strrchr(path.text, '/');
        if (errno != ENOENT || strcmp(path.text, ".") == 0)
            return errno;
        if (slash)
            *slash = '\0';
        else
            path = join(".", "");
    }
    return 0;
}

clonx_error *clx_check_pocl_cache(int32_t code)
{
    const struct path cache = find_cache();
    const int obstacle = find_obstacle(cache);
    if (obstacle == 0)
        return NULL;
    return clx_error(
        code,
        "PoCL, the OpenCL driver for the CPU, cannot write its cache in %s: %s; set %s "
        "to a folder that is writable",
        cache.text, strerror(obstacle), variable);
}

/* Code is loaded from there, so it must be ours alone. */
static bool make_private_folder(const char *path)
{
    struct stat folder;
    struct statvfs disk;
    (void)mkdir(path, S_IRWXU);
    return lstat(path, &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
           !(folder.st_mode & (S_IWGRP | S_IWOTH)) && statvfs(path, &disk) == 0 &&
           !(disk.f_flag & (ST_NOEXEC | ST_RDONLY));
}

void clonx_prepare_environment(void)
{
    if (getenv(variable) || find_obstacle(find_cache()) == 0)
        return;
    const char *temporary = getenv("TMPDIR");
    char name[32];
    (void)snprintf(name, sizeof name, "/clonx-pocl-%u", (unsigned)geteuid());
    const struct path path = join(temporary && temporary[0] ? temporary : "/tmp", name);
    if (make_private_folder(path.text))
        (void)setenv(variable, path.text, 0);
}

#else

clonx_error *clx_check_pocl_cache(int32_t code)
{
    (void)code;
    return NULL;
}

void clonx_prepare_environment(void)
{
}

#endif
