/* Paths and files. */
#ifndef PROVIDER_SUPPORT_FILES_H
#define PROVIDER_SUPPORT_FILES_H

#include "provider/support/scope.h"

#include <sys/stat.h>

/* So that it still holds after the application changes its working folder. */
const char *absolute_path(const struct scope *s, const char *path);
/* What follows the last slash. */
const char *base_name(const char *path);
/* `location` in the folder of `path`. NULL if it is absolute or has a "..", as a model may not
 * reach outside its folder. */
const char *path_beside(const struct scope *s, const char *path, const char *location);

/* A descriptor for a temporary file, on a disk if possible; or -1. */
int open_nameless_file(const struct scope *s);
bool write_at(int file, const void *data, size_t bytes, size_t offset);
/* The start of a file, for as long as the scope lasts; or NULL, as for the descriptor -1. */
const void *map_and_close(const struct scope *s, int file, size_t bytes);
/* Drops it from the process's resident memory. It can still be read. */
void evict_mapping(const void *start, size_t bytes);
/* Whether a file has not been written to between two looks at it. */
bool is_unchanged(const struct stat *then, const struct stat *now);
/* An old file is replaced only once the new one is whole. */
void write_file(const struct scope *s, const char *path, const void *data, size_t bytes);

#endif
