/* The system's rules for paths. A path that is filled in has room for OS_PATH_BYTES. */
#ifndef BASE_OS_PATHS_H
#define BASE_OS_PATHS_H

#include "base/os/files.h"

/* A slash is one everywhere. */
extern const char os_separators[];

/* The last part of the path, after its folder or its drive. */
const char *os_base_name(const char *path);
/* The length of the start that no one could make, such as "/", "C:\" or "\\server\share\". */
size_t os_root_length(const char *path);
/* Whether it is relative and has no "..". Links may still lead it elsewhere. */
bool os_stays_in_folder(const char *path);

/* From the system's own form, which is UTF-16 on Windows. */
bool os_path_from_native(const void *native, char *path);
/* To that form, in room for strlen(path) + 1 of its characters. */
void os_path_to_native(const char *path, void *native);
/* One that still holds after the working folder changes. */
bool os_absolute_path(const char *path, char *absolute);
/* The same for a file that exists, with every link resolved and only slashes as separators. */
bool os_real_path(const char *path, char *real);
/* A path by which this program can be started again. */
void os_own_executable(char *path);

#endif
