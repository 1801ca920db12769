#include "base/os/paths.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert(OS_PATH_BYTES >= PATH_MAX, "realpath() needs this much");

const char os_separators[] = "/";

const char *os_base_name(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

size_t os_root_length(const char *path)
{
    return path[0] == '/';
}

bool os_path_from_native(const void *native, char *path)
{
    return snprintf(path, OS_PATH_BYTES, "%s", (const char *)native) < OS_PATH_BYTES;
}

void os_path_to_native(const char *path, void *native)
{
    memcpy(native, path, strlen(path) + 1);
}

bool os_absolute_path(const char *path, char *absolute)
{
    char folder[PATH_MAX] = "";
    const bool is_relative = path[0] != '/';
    return (!is_relative || getcwd(folder, sizeof folder)) &&
           snprintf(absolute, OS_PATH_BYTES, "%s%s%s", folder, is_relative ? "/" : "", path) <
               OS_PATH_BYTES;
}

bool os_real_path(const char *path, char *real)
{
    return realpath(path, real) != NULL;
}

/* On Linux it is this very file, however it was started and even if it has since been replaced. */
void os_own_executable(char *path)
{
    (void)snprintf(path, OS_PATH_BYTES, "/proc/self/exe");
}
