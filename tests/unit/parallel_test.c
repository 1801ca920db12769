/* Tasks on other threads allocate, fail and are cancelled as if they ran on the caller's. */
#include "base/parallel.h"
#include "tests/unit/support.h"

#include <pthread.h>
#include <stdint.h>

enum {
    TASKS = 40
};

static void name_task(void *names, size_t index, struct arena *own)
{
    ((const char **)names)[index] = arena_printf(own, "%c", (char)('A' + index));
}

static void what_tasks_allocate_outlasts_them(void **state)
{
    const char *names[TASKS] = {0};
    run_in_parallel(*state, TASKS, name_task, names);
    for (int i = 0; i < TASKS; i++)
        assert_int_equal(names[i][0], 'A' + i);
}

static void count_visits(void *visits, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        ((char *)visits)[i]++;
}

static void ranges_cover_each_element_once(void **state)
{
    const size_t count = 3 * RANGE_ELEMENTS + 5;
    char *visits = arena_alloc(*state, count + 1);
    split_in_parallel(*state, count, count_visits, visits);
    for (size_t i = 0; i <= count; i++)
        assert_int_equal(visits[i], i < count);
}

struct trial {
    struct heap heap;
    enum heap_outcome wanted;
    pthread_t caller;
    int polls;
    bool was_asked_elsewhere;
};

static bool is_cancelled(void *context)
{
    struct trial *trial = context;
    trial->was_asked_elsewhere |= !pthread_equal(pthread_self(), trial->caller);
    return trial->wanted == HEAP_CANCELLED && ++trial->polls > 2;
}

/* Only the first task can end the others. */
static void fail_or_spin(void *context, size_t index, struct arena *own)
{
    const struct trial *trial = context;
    ensure(own, index > 0 || trial->wanted != HEAP_BROKEN);
    arena_alloc(own, index == 0 && trial->wanted == HEAP_EXHAUSTED ? SIZE_MAX : 1);
    for (;;)
        arena_poll(own);
}

static void run_trial(void *context)
{
    struct trial *trial = context;
    run_in_parallel(&(struct arena){.heap = &trial->heap}, TASKS, fail_or_spin, trial);
}

static void a_failure_stops_all_and_reaches_the_caller(void **state)
{
    (void)state;
    for (enum heap_outcome wanted = HEAP_EXHAUSTED; wanted <= HEAP_BROKEN; wanted++) {
        struct trial trial = {{is_cancelled, .context = &trial}, wanted, .caller = pthread_self()};
        assert_int_equal(heap_run(&trial.heap, run_trial, &trial), wanted);
        assert_int_equal(trial.heap.broken != NULL, wanted == HEAP_BROKEN);
        assert_false(trial.was_asked_elsewhere);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(what_tasks_allocate_outlasts_them),
        arena_test(ranges_cover_each_element_once),
        cmocka_unit_test(a_failure_stops_all_and_reaches_the_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
