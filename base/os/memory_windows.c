#include "base/os/memory.h"

#include "base/os/windows.h"

enum {
    VIEW_ALIGNMENT = 64 << 10,
    LARGEST_COPY = 1 << 30
};

/* Closes the section, which lives on in the view. */
static char *view(HANDLE section, DWORD access, size_t size, uint64_t offset)
{
    char *start =
        section ? MapViewOfFile(section, access, offset >> 32, (DWORD)offset, size) : NULL;
    if (!start)
        os_fail();
    if (section)
        (void)CloseHandle(section);
    return start;
}

const void *os_map(os_file file, size_t size, uint64_t offset)
{
    const size_t skipped = offset % VIEW_ALIGNMENT;
    const char *start = view(CreateFileMappingW(handle_of(file), NULL, PAGE_READONLY, 0, 0, NULL),
                             FILE_MAP_READ, skipped + size, offset - skipped);
    return start ? start + skipped : NULL;
}

/* The copy is a view of the paging file, so that it is unmapped like the others. */
const void *os_hold(os_file file, size_t size)
{
    if (size == 0 || size > LARGEST_COPY)
        return os_map(file, size, 0);
    char *copy =
        view(CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, (DWORD)size, NULL),
             FILE_MAP_WRITE, size, 0);
    for (size_t done = 0; copy && done < size;) {
        const int64_t got = os_read_at(file, copy + done, size - done, done);
        if (got <= 0) {
            os_unmap(copy, size);
            return NULL;
        }
        done += (size_t)got;
    }
    return copy;
}

void os_unmap(const void *data, size_t size)
{
    (void)size;
    (void)UnmapViewOfFile((const char *)data - (uintptr_t)data % VIEW_ALIGNMENT);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void os_evict(const void *data, size_t size)
{
    (void)VirtualUnlock((void *)data, size);
}

bool os_is_readable(const void *byte)
{
    (void)byte;
    return true;
}

void *os_reserve_addresses(size_t size)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
}

void os_release_addresses(void *start, size_t size)
{
    (void)size;
    (void)VirtualFree(start, 0, MEM_RELEASE);
}

/* Windows' large pages need a privilege that users lack. */
void os_prefer_huge_pages(void *start, size_t size)
{
    (void)start, (void)size;
}
