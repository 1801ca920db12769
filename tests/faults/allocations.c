/* The linker's --wrap sends our own calls here, and protobuf-c's, but not the driver's. */
#include "tests/faults/faults.h"

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>

struct faults allocations;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the names
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);
void __real_free(void *memory);
__typeof__(mmap) __real_mmap64;
__typeof__(munmap) __real_munmap;
__typeof__(pthread_create) __real_pthread_create;

static bool is_exhausted(void)
{
    if (!fails(&allocations))
        return false;
    errno = ENOMEM;
    return true;
}

static void *hold(void *memory)
{
    allocations.held += memory != NULL;
    return memory;
}

void *__wrap_malloc(size_t bytes)
{
    return is_exhausted() ? NULL : hold(__real_malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return is_exhausted() ? NULL : hold(__real_calloc(count, bytes));
}

void *__wrap_realloc(void *old, size_t bytes)
{
    if (!old)
        return __wrap_malloc(bytes);
    return is_exhausted() ? NULL : __real_realloc(old, bytes);
}

void __wrap_free(void *memory)
{
    allocations.held -= memory != NULL;
    __real_free(memory);
}

void *__wrap_mmap64(void *at, size_t bytes, int access, int flags, int file, off_t offset)
{
    return is_exhausted() ? MAP_FAILED
                          : hold(__real_mmap64(at, bytes, access, flags, file, offset));
}

int __wrap_munmap(void *at, size_t bytes)
{
    allocations.held--;
    return __real_munmap(at, bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*work)(void *), void *argument)
{
    if (!is_exhausted())
        return __real_pthread_create(thread, attributes, work, argument);
    allocations.refused_threads++;
    return EAGAIN;
}
// NOLINTEND(bugprone-reserved-identifier)
