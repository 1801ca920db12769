#include "base/arena.h"

#include "base/format.h"
#include "base/os/memory.h"

#include <limits.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Tells AddressSanitizer where each piece ends, which it cannot see inside a block. */
#if defined(__SANITIZE_ADDRESS__)
#define HAS_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define HAS_ASAN
#endif
#endif
#ifdef HAS_ASAN
#include <sanitizer/asan_interface.h>
#define GAP_BYTES 16
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define GAP_BYTES 0
#endif

enum {
    FIRST_BLOCK_BYTES = 8 * 1024, /* most scratch arenas need no more */
    SMALL_BLOCK_BYTES = 32 * 1024,
    BLOCK_BYTES = 256 * 1024,
    HUGE_PAGE_BYTES = 2 << 20,
    LARGE_BLOCK_BYTES = 8 * HUGE_PAGE_BYTES
};

struct arena_block {
    struct arena_block *next;  /* in its arena */
    struct arena_block *older; /* in the heap */
    struct arena_block *newer;
    void (*release)(void *resource); /* or NULL */
    void *resource;
    alignas(max_align_t) char bytes[];
};

static struct heap *running_heap(const struct arena *arena)
{
    struct heap *heap = arena->heap;
    while (heap && heap->parent)
        heap = heap->parent;
    return heap;
}

_Noreturn void arena_exhausted(struct arena *arena)
{
    longjmp(running_heap(arena)->escape, HEAP_EXHAUSTED);
}

_Noreturn void arena_break(struct arena *arena, const char *message)
{
    struct heap *heap = running_heap(arena);
    heap->broken = message;
    longjmp(heap->escape, HEAP_BROKEN);
}

_Noreturn void arena_cancel(struct arena *arena)
{
    longjmp(running_heap(arena)->escape, HEAP_CANCELLED);
}

bool arena_is_cancelled(const struct arena *arena)
{
    const struct heap *heap = running_heap(arena);
    return heap && heap->is_cancelled && heap->is_cancelled(heap->context);
}

void arena_poll(struct arena *arena)
{
    if (arena_is_cancelled(arena))
        arena_cancel(arena);
}

/* NULL if there is no memory. */
static struct arena_block *link_block(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->bytes += size;
    if (arena->heap) {
        block->older = arena->heap->newest;
        arena->heap->newest = block;
    }
    if (block->older)
        block->older->newer = block;
    return block;
}

static void unlink_block(struct heap *heap, struct arena_block *block)
{
    if (block->older)
        block->older->newer = block->newer;
    if (block->newer)
        block->newer->older = block->older;
    if (heap && heap->newest == block)
        heap->newest = block->older;
    block->older = block->newer = NULL;
}

static void free_block(struct heap *heap, struct arena_block *block)
{
    unlink_block(heap, block);
    if (block->release)
        block->release(block->resource);
    free(block);
}

/* With small pages, page faults take longer than the work on weights, and TLB misses slow down
 * that on expressions. */
static void ask_for_huge_pages(char *start, size_t size)
{
    const size_t skipped = -(uintptr_t)start % HUGE_PAGE_BYTES;
    if (size >= skipped + HUGE_PAGE_BYTES)
        os_prefer_huge_pages(start + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES);
}

static char *add_block(struct arena *arena, size_t size)
{
    arena_poll(arena);
    struct arena_block *block = link_block(arena, size);
    if (!block)
        arena_exhausted(arena);
    ask_for_huge_pages(block->bytes, size);
    return block->bytes;
}

void arena_defer(struct arena *arena, void (*release)(void *resource), void *resource)
{
    struct arena_block *block = link_block(arena, 0);
    if (!block) {
        release(resource);
        arena_exhausted(arena);
    }
    block->release = release;
    block->resource = resource;
}

static size_t next_block_bytes(const struct arena *arena)
{
    if (arena->bytes < BLOCK_BYTES)
        return arena->bytes == 0 ? FIRST_BLOCK_BYTES : SMALL_BLOCK_BYTES;
    return arena->bytes < LARGE_BLOCK_BYTES / 2 ? BLOCK_BYTES : LARGE_BLOCK_BYTES;
}

static char *take(struct arena *arena, size_t size)
{
    if (size > arena->left) {
        const size_t block_bytes = next_block_bytes(arena);
        if (size > block_bytes / 4)
            return add_block(arena, size);
        arena->next = add_block(arena, block_bytes);
        arena->left = block_bytes;
    } else if (size > arena->left % BLOCK_BYTES) {
        arena_poll(arena); /* a large block lasts too long to poll just once */
    }
    char *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        arena_exhausted(arena);
    const size_t padded = (size / alignof(max_align_t) + 1) * alignof(max_align_t) + GAP_BYTES;
    char *memory = take(arena, padded);
    ASAN_POISON_MEMORY_REGION(memory + size, padded - size);
    return memory;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
    if (size != 0 && count > SIZE_MAX / size)
        arena_exhausted(arena);
    return arena_alloc(arena, count * size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    if (size > 0)
        memcpy(copy, data, size);
    return copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    char start[256];
    va_list first_try;
    va_copy(first_try, args);
    const int length = format_text(start, sizeof start, format, first_try);
    va_end(first_try);
    if (length < 0)
        arena_exhausted(arena);
    if ((size_t)length < sizeof start)
        return arena_copy(arena, start, (size_t)length + 1);
    char *text = arena_alloc(arena, (size_t)length + 1);
    (void)format_text(text, (size_t)length + 1, format, args);
    return text;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void *arena_enlarge(struct arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count > INT_MAX / 2)
        arena_exhausted(arena);
    *capacity = count < 2 ? 4 : 2 * count;
    void *larger = arena_array(arena, (size_t)*capacity, size);
    if (items)
        memcpy(larger, items, (size_t)count * size);
    return larger;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free_block(arena->heap, arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){.heap = arena->heap};
}

struct arena arena_detach(struct arena *arena)
{
    const struct arena detached = {.blocks = arena->blocks};
    for (struct arena_block *block = arena->blocks; block; block = block->next)
        unlink_block(arena->heap, block);
    *arena = (struct arena){.heap = arena->heap};
    return detached;
}

static void free_heap(void *context)
{
    struct heap *heap = context;
    while (heap->newest)
        free_block(heap, heap->newest);
}

struct arena *arena_branch(struct arena *arena)
{
    struct heap *heap = arena_copy(arena, &(struct heap){.parent = arena->heap}, sizeof *heap);
    arena_defer(arena, free_heap, heap);
    return arena_copy(arena, &(struct arena){.heap = heap}, sizeof *arena);
}

static enum heap_outcome try_work(struct heap *heap, void (*work)(void *context), void *context)
{
    switch (setjmp(heap->escape)) {
    case 0:
        work(context);
        return HEAP_RETURNED;
    case HEAP_CANCELLED:
        return HEAP_CANCELLED;
    case HEAP_BROKEN:
        return HEAP_BROKEN;
    default:
        return HEAP_EXHAUSTED;
    }
}

enum heap_outcome heap_run(struct heap *heap, void (*work)(void *context), void *context)
{
    const enum heap_outcome outcome = try_work(heap, work, context);
    free_heap(heap);
    return outcome;
}

enum heap_outcome heap_run_apart(struct heap *heap, void (*work)(void *context), void *context,
                                 bool (*is_cancelled)(void *watched), void *watched)
{
    struct heap *parent = heap->parent;
    *heap = (struct heap){is_cancelled, watched, .newest = heap->newest};
    const enum heap_outcome outcome = try_work(heap, work, context);
    heap->is_cancelled = NULL;
    heap->parent = parent;
    return outcome;
}
