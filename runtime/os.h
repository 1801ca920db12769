/* Everything that depends on the operating system. */
#ifndef RUNTIME_OS_H
#define RUNTIME_OS_H

#include "runtime/error.h"

/* Read-only. An empty file gives NULL and 0. */
clonx_error *clx_map_file(const char *path, void **data, uint64_t *bytes);
void clx_unmap_file(void *data, uint64_t bytes);
/* Takes part of a mapped file out of this process's memory. It can still be read. */
void clx_evict_pages(const void *data, uint64_t bytes);

/* Readers see the old file or the whole new one. Makes missing directories. */
bool clx_replace_file(const char *path, const void *data, size_t bytes);

/* Appends the user's cache directory; false if there is none. */
bool clx_print_cache_home(struct clx_text *path);
void clx_print_system_version(struct clx_text *text);

#endif
