/* The compiler's memory: allocated piece by piece, freed all at once. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* Allocation never returns NULL: when memory runs out it jumps to `on_exhausted`. */
struct arena {
    jmp_buf *on_exhausted;
    struct arena_block *blocks;
    char *next;
    size_t left;
    size_t bytes; /* of all its blocks */
};

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_array(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *arena_vprintf(struct arena *arena, const char *format, va_list args) PRINTF_LIKE(2, 0);
void arena_free(struct arena *arena);

/* A growable array in an arena. All zeros is the empty list. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

/* `item` is evaluated after the list has grown, so it must not push to the same list. */
#define list_push(arena, list, item)                                                               \
    do {                                                                                           \
        (list)->items = arena_grow(arena, (list)->items, (list)->count, &(list)->capacity,         \
                                   sizeof *(list)->items);                                         \
        (list)->items[(list)->count] = (item);                                                     \
        (list)->count++;                                                                           \
    } while (0)

/* Returns `items`, or a larger copy if there is no room for one more. */
void *arena_grow(struct arena *arena, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

#endif
