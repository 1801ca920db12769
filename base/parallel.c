#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for sched_getaffinity()

#include "base/parallel.h"

#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MOST_WORKERS = 16,
    STACK_BYTES = 8 << 20,
    POLL_NANOSECONDS = 10000000,
    NANOSECONDS = 1000000000
};

struct team {
    parallel_task *task;
    void *context;
    size_t count;
    locale_t locale;
    atomic_size_t next;
    atomic_bool must_stop;
};

struct worker {
    struct team *team;
    struct arena *arena;
    pthread_t thread;
    enum heap_outcome outcome;
};

static size_t count_workers(size_t tasks)
{
    cpu_set_t allowed;
    if (tasks < 2 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return 1;
    const size_t cores = (size_t)CPU_COUNT(&allowed);
    const size_t most = cores < MOST_WORKERS ? cores : MOST_WORKERS;
    return tasks < most ? tasks : most;
}

static bool must_stop(void *team)
{
    return atomic_load(&((struct team *)team)->must_stop);
}

static void take_tasks(void *context)
{
    const struct worker *w = context;
    struct team *team = w->team;
    for (size_t i; (i = atomic_fetch_add(&team->next, 1)) < team->count;) {
        arena_poll(w->arena);
        team->task(team->context, i, w->arena);
    }
}

/* A new thread inherits the floating-point environment, but not the locale. */
static void *work(void *context)
{
    struct worker *w = context;
    uselocale(w->team->locale);
    w->outcome = heap_run_apart(w->arena->heap, take_tasks, w, must_stop, w->team);
    if (w->outcome != HEAP_RETURNED)
        atomic_store(&w->team->must_stop, true);
    return NULL;
}

static bool start(struct worker *w)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    const bool ok = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                    pthread_create(&w->thread, &attributes, work, w) == 0;
    (void)pthread_attr_destroy(&attributes);
    return ok;
}

/* Only the calling thread may ask the application whether to go on. */
static void await(struct arena *arena, const struct worker *w)
{
    struct timespec until;
    do {
        if (arena_is_cancelled(arena))
            atomic_store(&w->team->must_stop, true);
        (void)clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + POLL_NANOSECONDS) / NANOSECONDS;
        until.tv_nsec = (until.tv_nsec + POLL_NANOSECONDS) % NANOSECONDS;
    } while (pthread_timedjoin_np(w->thread, NULL, &until) != 0);
}

void run_in_parallel(struct arena *arena, size_t count, parallel_task *task, void *context)
{
    struct team team = {task, context, count, .locale = uselocale((locale_t)0)};
    struct worker workers[MOST_WORKERS];
    const size_t cores = count_workers(count);
    const size_t wanted = cores > 1 ? cores : 0;
    for (size_t i = 0; i < wanted; i++)
        workers[i] = (struct worker){&team, .arena = arena_branch(arena)};
    size_t started = 0;
    while (started < wanted && start(&workers[started]))
        started++;
    for (size_t i = 0; i < started; i++)
        await(arena, &workers[i]);
    for (size_t i = 0; i < started; i++) {
        if (workers[i].outcome == HEAP_EXHAUSTED)
            arena_exhausted(arena);
        if (workers[i].outcome == HEAP_BROKEN)
            arena_break(arena, workers[i].arena->heap->broken);
    }
    if (must_stop(&team))
        arena_cancel(arena);
    /* With one core, or no thread to be had, all the tasks are left. */
    take_tasks(&(struct worker){&team, .arena = arena});
}

struct split {
    size_t count;
    range_visitor *visit;
    void *context;
};

static void visit_range(void *context, size_t index, struct arena *own)
{
    const struct split *split = context;
    const size_t first = index * RANGE_ELEMENTS;
    (void)own;
    split->visit(split->context, first,
                 split->count - first < RANGE_ELEMENTS ? split->count : first + RANGE_ELEMENTS);
}

void split_in_parallel(struct arena *arena, size_t count, range_visitor *visit, void *context)
{
    run_in_parallel(arena, (count + RANGE_ELEMENTS - 1) / RANGE_ELEMENTS, visit_range,
                    &(struct split){count, visit, context});
}
