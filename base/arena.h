/* The compiler's memory. An arena hands out pieces one at a time, and frees them all at once.
 *
 * Allocation never returns NULL. When memory runs out, or the user cancels, control jumps back to
 * heap_run(), past all the code in between. Nothing leaks, since the heap knows every block of
 * every arena, and whatever else must be released has been given to arena_defer(). */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/os/printf.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* What the arenas of one piece of work share. It is used by one thread at a time. */
struct heap {
    bool (*is_cancelled)(void *context); /* asked often; may be NULL */
    void *context;
    const char *broken;  /* with HEAP_BROKEN, a message */
    struct heap *parent; /* of a branch: it takes the jumps, except in heap_run_apart() */
    struct arena_block *newest;
    jmp_buf escape;
};

enum heap_outcome {
    HEAP_RETURNED,
    HEAP_EXHAUSTED,
    HEAP_CANCELLED,
    HEAP_BROKEN /* see ensure() */
};

/* Calls `work`, and then frees whatever the heap's arenas still hold, however that call ended. */
enum heap_outcome heap_run(struct heap *heap, void (*work)(void *context), void *context);
/* Calls `work` for the heap of a branch, on any thread, and frees nothing. Meanwhile that heap does
 * not touch its parent. */
enum heap_outcome heap_run_apart(struct heap *heap, void (*work)(void *context), void *context,
                                 bool (*is_cancelled)(void *watched), void *watched);

/* All zeros but `heap` is an empty arena. */
struct arena {
    struct heap *heap;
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
/* Empties the arena, and returns one that has its contents and outlasts the heap. That one may only
 * be freed. */
struct arena arena_detach(struct arena *arena);
/* A new arena with a heap of its own, for another thread. It is freed with this one. */
struct arena *arena_branch(struct arena *arena);
/* Has arena_free() call `release(resource)`, before it frees the pieces that are older. */
void arena_defer(struct arena *arena, void (*release)(void *resource), void *resource);
/* For a failed allocation that was not the arena's own. */
_Noreturn void arena_exhausted(struct arena *arena);
/* Leaves if the work is cancelled. Allocation does this too, so only long loops that allocate
 * nothing need to call it. */
void arena_poll(struct arena *arena);
/* Its two halves, for a caller that has something to finish in between. */
bool arena_is_cancelled(const struct arena *arena);
_Noreturn void arena_cancel(struct arena *arena);
/* In place of assert(), since a library must not end its application: a bug fails only the work. */
#define ensure(arena, condition)                                                                   \
    ((condition) ? (void)0                                                                         \
                 : arena_break(arena, "internal error in " __FILE__ " (" #condition                \
                                      "); please report it"))
_Noreturn void arena_break(struct arena *arena, const char *message);

/* A growable array in an arena. A zeroed one is empty. LIST(int) is an unnamed type, for a field or
 * a variable, and `struct numbers LIST_OF(int);` defines a named one. */
#define LIST_OF(type)                                                                              \
    {                                                                                              \
        type *items;                                                                               \
        int count;                                                                                 \
        int capacity;                                                                              \
    }
#define LIST(type) struct LIST_OF(type)

/* `item` is evaluated after the list has grown, so it must not push to the same list. */
#define list_push(arena, list, item)                                                               \
    do {                                                                                           \
        (list)->items = arena_grow(arena, (list)->items, (list)->count, &(list)->capacity,         \
                                   sizeof *(list)->items);                                         \
        (list)->items[(list)->count] = (item);                                                     \
        (list)->count++;                                                                           \
    } while (0)

/* After a list has been copied by assignment, gives the copy items of its own. */
#define list_unshare(arena, list)                                                                  \
    ((list)->capacity = (list)->count,                                                             \
     (list)->items =                                                                               \
         arena_copy(arena, (list)->items, (size_t)(list)->count * sizeof *(list)->items))

/* Returns a larger copy of `items`. */
void *arena_enlarge(struct arena *arena, void *items, int count, int *capacity, size_t size)
    __attribute__((returns_nonnull));

/* Returns `items`, or a larger copy if there is no room for one more. */
static inline void *arena_grow(struct arena *arena, void *items, int count, int *capacity,
                               size_t size)
{
    return items && count < *capacity ? items : arena_enlarge(arena, items, count, capacity, size);
}

#endif
