// NOLINTBEGIN(bugprone-reserved-identifier): for madvise() and MAP_ANONYMOUS
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
// NOLINTEND(bugprone-reserved-identifier)

#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t into_page(uint64_t position)
{
    return (size_t)(position % (uint64_t)sysconf(_SC_PAGESIZE));
}

const void *os_map(os_file file, size_t size, uint64_t offset)
{
    const size_t skipped = into_page(offset);
    const char *start =
        mmap(NULL, skipped + size, PROT_READ, MAP_PRIVATE, (int)file, (off_t)(offset - skipped));
    return start == MAP_FAILED ? NULL : start + skipped;
}

const void *os_hold(os_file file, size_t size)
{
    return os_map(file, size, 0);
}

void os_unmap(const void *data, size_t size)
{
    const size_t skipped = into_page((uintptr_t)data);
    (void)munmap((char *)data - skipped, skipped + size);
}

void os_evict(const void *data, size_t size)
{
    (void)madvise((void *)data, size, MADV_DONTNEED);
}

/* A system call just fails. */
bool os_is_readable(const void *byte)
{
    int ends[2];
    if (pipe(ends) != 0)
        return true;
    const bool is_readable = write(ends[1], byte, 1) == 1;
    (void)close(ends[0]);
    (void)close(ends[1]);
    return is_readable;
}

void *os_reserve_addresses(size_t size)
{
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void os_release_addresses(void *start, size_t size)
{
    (void)munmap(start, size);
}

void os_prefer_huge_pages(void *start, size_t size)
{
#ifdef MADV_HUGEPAGE
    (void)madvise(start, size, MADV_HUGEPAGE);
#else
    (void)start, (void)size;
#endif
}
