#include "base/parallel.h"

#include "base/os/system.h"
#include "base/os/thread.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MOST_WORKERS = 16,
    POLL_NANOSECONDS = 10000000,
    NANOSECONDS = 1000000000
};

struct team {
    parallel_task *task;
    void *context;
    size_t count;
    void *locale;
    fenv_t arithmetic;
    atomic_size_t next;
    atomic_bool must_stop;
    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t ending;
    size_t ended;
};

struct worker {
    struct team *team;
    struct arena *arena;
    pthread_t thread;
    enum heap_outcome outcome;
};

static size_t count_workers(size_t tasks)
{
    const size_t cores = tasks < 2 ? 1 : os_core_count();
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

/* A new thread does not inherit the locale, nor on Windows the floating-point environment. */
static void *work(void *context)
{
    struct worker *w = context;
    os_use_locale(w->team->locale);
    (void)fesetenv(&w->team->arithmetic);
    w->outcome = heap_run_apart(w->arena->heap, take_tasks, w, must_stop, w->team);
    if (w->outcome != HEAP_RETURNED)
        atomic_store(&w->team->must_stop, true);
    pthread_mutex_lock(&w->team->mutex);
    w->team->ended++;
    pthread_cond_signal(&w->team->ending);
    pthread_mutex_unlock(&w->team->mutex);
    return NULL;
}

static bool start(struct worker *w)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    const bool ok = pthread_attr_setstacksize(&attributes, OS_STACK_BYTES) == 0 &&
                    pthread_create(&w->thread, &attributes, work, w) == 0;
    (void)pthread_attr_destroy(&attributes);
    return ok;
}

/* Waits a moment, and tells whether that many workers have ended. */
static bool have_ended(struct team *team, size_t count)
{
    struct timespec until;
    (void)clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + POLL_NANOSECONDS) / NANOSECONDS;
    until.tv_nsec = (until.tv_nsec + POLL_NANOSECONDS) % NANOSECONDS;
    pthread_mutex_lock(&team->mutex);
    if (team->ended < count)
        (void)pthread_cond_timedwait(&team->ending, &team->mutex, &until);
    const bool have_all = team->ended == count;
    pthread_mutex_unlock(&team->mutex);
    return have_all;
}

/* Only the calling thread may ask the application whether to go on. */
static void await(struct arena *arena, struct team *team, const struct worker *workers,
                  size_t count)
{
    do {
        if (arena_is_cancelled(arena))
            atomic_store(&team->must_stop, true);
    } while (!have_ended(team, count));
    for (size_t i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_cond_destroy(&team->ending);
    pthread_mutex_destroy(&team->mutex);
}

void run_in_parallel(struct arena *arena, size_t count, parallel_task *task, void *context)
{
    struct team team = {task,
                        context,
                        count,
                        .locale = os_use_locale(NULL),
                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                        .ending = PTHREAD_COND_INITIALIZER};
    (void)fegetenv(&team.arithmetic);
    struct worker workers[MOST_WORKERS];
    const size_t cores = count_workers(count);
    const size_t wanted = cores > 1 ? cores : 0;
    for (size_t i = 0; i < wanted; i++)
        workers[i] = (struct worker){&team, .arena = arena_branch(arena)};
    size_t started = 0;
    while (started < wanted && start(&workers[started]))
        started++;
    if (started > 0)
        await(arena, &team, workers, started);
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
