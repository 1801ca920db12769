/* Mapped files, and advice about pages. */
#ifndef BASE_OS_MEMORY_H
#define BASE_OS_MEMORY_H

#include "base/os/files.h"

/* Part of a file, for reading, or NULL. It outlasts the file's closing. */
const void *os_map(os_file file, size_t size, uint64_t offset);
/* The same for a whole file that its owner may want to save again meanwhile. Windows lets no one
 * truncate a mapped file, so there this is a copy, unless the file is too large for that. */
const void *os_hold(os_file file, size_t size);
void os_unmap(const void *data, size_t size);
/* Drops what either gave from the process's resident memory. It can still be read. */
void os_evict(const void *data, size_t size);
/* Reading past the end of a mapped file that has been truncated would kill the process. */
bool os_is_readable(const void *byte);

/* Addresses that nothing else will use, with no memory behind them; or NULL. */
void *os_reserve_addresses(size_t size);
void os_release_addresses(void *start, size_t size);

void os_prefer_huge_pages(void *start, size_t size);

#endif
