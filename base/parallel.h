/* Shares independent tasks among the processor's cores. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/arena.h"

/* A task may allocate only from `own`, which lasts as long as the caller's arena. */
typedef void parallel_task(void *context, size_t index, struct arena *own);

/* Returns when `task` has run for each index below `count`, in any order and on any threads. If one
 * runs out of memory or the work is cancelled, the rest stop, and it leaves as allocation does. */
void run_in_parallel(struct arena *arena, size_t count, parallel_task *task, void *context);

enum {
    RANGE_ELEMENTS = 1 << 18
};

/* For a loop over a large tensor: calls `visit` for ranges that together cover 0 to `count`. Each
 * starts at a multiple of RANGE_ELEMENTS, and has at most so many. */
typedef void range_visitor(void *context, size_t first, size_t end);
void split_in_parallel(struct arena *arena, size_t count, range_visitor *visit, void *context);

#endif
