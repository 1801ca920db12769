#include "tune/pool.h"

#include "base/timing.h"
#include "tune/tuner.h"

#include <string.h>

enum {
    MOMENT_MS = 100,
    BUILD_LIMIT_S = 60,
    RUN_LIMIT_S = 10
};

/* For the states in which it is the worker that speaks next. */
static void expect_report(struct pool *pool, int worker, enum worker_state state)
{
    struct worker *w = &pool->workers[worker];
    w->state = state;
    child_expect(&pool->processes[worker], w->entrant == NO_ENTRANT ? BUILD_LIMIT_S : RUN_LIMIT_S);
}

bool pool_fill(struct pool *pool, struct error *err)
{
    for (int i = 0; i < pool->count; i++) {
        if (pool->workers[i].state != WORKER_ABSENT)
            continue;
        if (!child_start(&pool->processes[i], TUNE_WORKER_COMMAND, err))
            return false;
        child_send(&pool->processes[i], pool->selector, strlen(pool->selector));
        pool->workers[i].entrant = NO_ENTRANT;
        expect_report(pool, i, WORKER_STARTING);
    }
    return true;
}

int pool_count(const struct pool *pool, enum worker_state state)
{
    int count = 0;
    for (int i = 0; i < pool->count; i++)
        count += pool->workers[i].state == state;
    return count;
}

static int count_racers(const struct pool *pool)
{
    return pool_count(pool, WORKER_WAITING) + pool_count(pool, WORKER_TIMING);
}

bool pool_has_jobs(const struct pool *pool)
{
    return pool_count(pool, WORKER_BUILDING) + count_racers(pool) > 0;
}

/* A CPU cannot be timed while it builds, so there the workers build together, and then all time. */
int pool_find_idle(const struct pool *pool)
{
    if (!pool->device.is_gpu && count_racers(pool) > 0)
        return -1;
    for (int i = 0; i < pool->count; i++)
        if (pool->workers[i].state == WORKER_IDLE)
            return i;
    return -1;
}

static void grant_turn(struct pool *pool)
{
    const int builders = pool_count(pool, WORKER_STARTING) + pool_count(pool, WORKER_BUILDING);
    if (pool_count(pool, WORKER_TIMING) > 0 || (!pool->device.is_gpu && builders > 0))
        return;
    int first = -1;
    for (int i = 0; i < pool->count; i++) {
        const struct worker *w = &pool->workers[i];
        if (w->state == WORKER_WAITING && (first < 0 || w->wait_ms < pool->workers[first].wait_ms))
            first = i;
    }
    if (first >= 0) {
        child_send(&pool->processes[first], "", 0);
        expect_report(pool, first, WORKER_TIMING);
    }
}

void pool_assign(struct pool *pool, int worker, const struct job *job, struct pieces trial)
{
    child_send(&pool->processes[worker], job,
               sizeof *job + (size_t)job->store_count * sizeof *job->tolerances);
    child_send_pieces(&pool->processes[worker], trial);
    pool->workers[worker].entrant = NO_ENTRANT;
    expect_report(pool, worker, WORKER_BUILDING);
}

/* Returns whether the message is an outcome. */
static bool hear(struct pool *pool, int worker, struct message message, struct outcome *outcome)
{
    struct worker *w = &pool->workers[worker];
    *outcome = (struct outcome){worker, w->state != WORKER_STARTING, .culprit = w->entrant};
    switch (message.tag) {
    case REPORT_RUNNING:
        w->entrant = *(const int *)message.data;
        expect_report(pool, worker, w->state);
        return false;
    case REPORT_WANTS_TURN:
        w->state = WORKER_WAITING;
        w->wait_ms = milliseconds_now();
        return false;
    case REPORT_READY:
        pool->device = *(const struct device_facts *)message.data;
        w->state = WORKER_IDLE;
        return true;
    case REPORT_DONE:
        outcome->result = *(const struct result *)message.data;
        w->state = WORKER_IDLE;
        return true;
    default:
        outcome->verdict = message.tag == MESSAGE_CRASHED ? "crashed"
                           : message.tag == MESSAGE_HUNG  ? "timed out"
                                                          : "failed";
        outcome->cause = message.data;
        children_stop(&pool->processes[worker], 1);
        w->state = outcome->had_job ? WORKER_ABSENT : WORKER_RETIRED;
        return true;
    }
}

bool pool_await(struct pool *pool, struct arena *arena, struct outcome *outcome)
{
    const double end = milliseconds_now() + MOMENT_MS;
    bool has_outcome = false;
    while (!has_outcome && milliseconds_now() < end) {
        struct message message;
        const int worker = children_await(pool->processes, pool->count, MOMENT_MS, arena, &message);
        has_outcome = worker >= 0 && hear(pool, worker, message, outcome);
        grant_turn(pool);
    }
    return has_outcome;
}
