#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE // NOLINT(bugprone-reserved-identifier): for MAP_ANONYMOUS
#endif

#include "tune/workers.h"

#include "cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    POLL_MS = 100,
    BUILD_LIMIT_MS = 60000,
    RUN_LIMIT_MS = 10000
};

static bool send_all(int socket, const void *data, size_t size)
{
    return send(socket, data, size, MSG_NOSIGNAL) == (ssize_t)size;
}

static bool receive_all(int socket, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count = recv(socket, (char *)data + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

void await_turn(int socket)
{
    const struct outcome request = {.status = JOB_WANTS_TURN};
    char grant = 0;
    if (!send_all(socket, &request, sizeof request) || !receive_all(socket, &grant, sizeof grant))
        _exit(1);
}

/* A worker prints nothing. */
static void detach(const struct workers *workers)
{
    detach_process(open("/dev/null", O_WRONLY));
    for (int i = 0; i < workers->count; i++) {
        if (workers->items[i].process)
            close(workers->items[i].socket);
    }
}

static void serve(const struct workshop *shop)
{
    struct arena arena = {.heap = shop->g->arena->heap};
    shop->cli->arena = &arena;
    const bool has_device = open_device(shop->cli);
    struct job job;
    while (receive_all(shop->socket, &job, sizeof job)) {
        struct outcome outcome = {.status = JOB_NO_DEVICE};
        if (has_device)
            outcome.status = do_job(shop, &job, &outcome) ? JOB_DONE : JOB_FAILED;
        memcpy(outcome.message, shop->cli->err->message, sizeof outcome.message - 1);
        (void)send_all(shop->socket, &outcome, sizeof outcome);
        arena_free(&arena);
    }
}

static _Noreturn void become_worker(struct workers *workers, int socket, struct pulse *pulse)
{
    workers->shop.pulse = pulse;
    workers->shop.socket = socket;
    detach(workers);
    if (setjmp(workers->shop.g->arena->heap->escape) == 0)
        serve(&workers->shop);
    _exit(0);
}

static bool cannot_start(const struct workers *workers, int cause)
{
    return error_set(workers->shop.cli->err,
                     "cannot start a process for tuning: %s; close other programs",
                     strerror(cause));
}

static struct pulse *pulse_of(const struct workers *workers, const struct worker *worker)
{
    return &workers->pulses[worker - workers->items];
}

static bool share_pulses(struct workers *workers)
{
    void *memory = mmap(NULL, MAX_WORKERS * sizeof *workers->pulses, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return cannot_start(workers, errno);
    workers->pulses = memory;
    return true;
}

static bool start(struct workers *workers, struct worker *worker)
{
    int ends[2];
    if (worker->process)
        return true;
    if (!workers->pulses && !share_pulses(workers))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return cannot_start(workers, errno);
    /* A driver may run a linker, which must not keep a dead worker's end open. */
    (void)fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    const pid_t process = fork();
    const int cause = errno;
    if (process <= 0)
        close(ends[0]);
    if (process == 0)
        become_worker(workers, ends[1], pulse_of(workers, worker));
    close(ends[1]);
    if (process < 0)
        return cannot_start(workers, cause);
    *worker = (struct worker){.process = process, .socket = ends[0]};
    return true;
}

static void stop(struct worker *worker)
{
    if (worker->process) {
        (void)kill(worker->process, SIGKILL);
        close(worker->socket);
        (void)await_process(worker->process, NULL);
    }
    *worker = (struct worker){0};
}

static int count_in(const struct workers *workers, enum worker_state state)
{
    int count = 0;
    for (int i = 0; i < workers->count; i++)
        count += workers->items[i].state == state;
    return count;
}

static void enter(struct worker *worker, enum worker_state state)
{
    worker->state = state;
    worker->since_ms = milliseconds_now();
}

int workers_find_idle(const struct workers *workers)
{
    if (workers->builds_disturb_timing &&
        count_in(workers, WORKER_WAITING) + count_in(workers, WORKER_TIMING) > 0)
        return -1;
    for (int i = 0; i < workers->count; i++) {
        if (workers->items[i].state == WORKER_IDLE)
            return i;
    }
    return -1;
}

bool workers_are_busy(const struct workers *workers)
{
    return count_in(workers, WORKER_IDLE) + count_in(workers, WORKER_RETIRED) < workers->count;
}

bool workers_start_all(struct workers *workers)
{
    for (int i = 0; i < workers->count; i++) {
        if (!start(workers, &workers->items[i]))
            return false;
    }
    return true;
}

bool workers_assign(struct workers *workers, int worker, const struct job *job)
{
    struct worker *w = &workers->items[worker];
    if (!start(workers, w))
        return false;
    pulse_of(workers, w)->entrant = NO_ENTRANT;
    (void)send_all(w->socket, job, sizeof *job); /* if it has died, polling finds that out */
    enter(w, WORKER_BUILDING);
    return true;
}

static void grant_turn(struct workers *workers)
{
    if (count_in(workers, WORKER_TIMING) > 0 ||
        (workers->builds_disturb_timing && count_in(workers, WORKER_BUILDING) > 0))
        return;
    struct worker *first = NULL;
    for (struct worker *w = workers->items; w < workers->items + workers->count; w++) {
        if (w->state == WORKER_WAITING && (!first || w->since_ms < first->since_ms))
            first = w;
    }
    if (first) {
        (void)send_all(first->socket, "", 1);
        enter(first, WORKER_TIMING);
    }
}

static void fail(struct outcome *outcome, enum job_status status, const char *message)
{
    *outcome = (struct outcome){.status = status};
    (void)snprintf(outcome->message, sizeof outcome->message, "%s", message);
}

/* Returns whether the job has ended. */
static bool hear(struct worker *worker, struct outcome *outcome)
{
    if (!receive_all(worker->socket, outcome, sizeof *outcome))
        fail(outcome, JOB_CRASHED, "the driver crashed");
    enter(worker, outcome->status == JOB_WANTS_TURN ? WORKER_WAITING : WORKER_IDLE);
    return outcome->status != JOB_WANTS_TURN;
}

static bool has_hung(const struct workers *workers, struct worker *worker, struct outcome *outcome)
{
    const struct pulse *pulse = pulse_of(workers, worker);
    const double limit = pulse->entrant == NO_ENTRANT ? BUILD_LIMIT_MS : RUN_LIMIT_MS;
    if (worker->state == WORKER_WAITING)
        return false;
    if (pulse->runs != worker->runs)
        worker->since_ms = milliseconds_now();
    worker->runs = pulse->runs;
    if (milliseconds_now() - worker->since_ms < limit)
        return false;
    fail(outcome, JOB_TIMED_OUT, "the driver did not answer in time");
    return true;
}

int workers_poll(struct workers *workers, struct outcome *outcome)
{
    struct pollfd sockets[MAX_WORKERS] = {0};
    grant_turn(workers);
    for (int i = 0; i < workers->count; i++) {
        const struct worker *w = &workers->items[i];
        sockets[i] = (struct pollfd){
            w->state == WORKER_IDLE || w->state == WORKER_RETIRED ? -1 : w->socket, POLLIN, 0};
    }
    (void)poll(sockets, (nfds_t)workers->count, POLL_MS);
    for (int i = 0; i < workers->count; i++) {
        struct worker *w = &workers->items[i];
        if (sockets[i].fd < 0 ||
            !(sockets[i].revents ? hear(w, outcome) : has_hung(workers, w, outcome)))
            continue;
        outcome->culprit = pulse_of(workers, w)->entrant;
        /* After an error, a context may be of no more use. */
        if (outcome->status != JOB_DONE)
            stop(w);
        if (outcome->status == JOB_NO_DEVICE)
            w->state = WORKER_RETIRED;
        grant_turn(workers);
        return i;
    }
    return -1;
}

void workers_stop(struct workers *workers)
{
    for (int i = 0; i < workers->count; i++) {
        if (workers->items[i].process)
            (void)kill(workers->items[i].process, SIGKILL);
    }
    for (int i = 0; i < workers->count; i++)
        stop(&workers->items[i]);
    if (workers->pulses)
        (void)munmap(workers->pulses, MAX_WORKERS * sizeof *workers->pulses);
}
