/* For Linux. The channel is a socket. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for memfd_create() and environ

#include "tune/spawn.h"

#include "base/os/paths.h"
#include "base/timing.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const char process_name[] = "clonx";

bool channel_transfer(os_file channel, void *data, size_t size, bool sends)
{
    for (char *at = data, *end = at + size; at < end;) {
        const ssize_t count = sends ? send((int)channel, at, (size_t)(end - at), MSG_NOSIGNAL)
                                    : recv((int)channel, at, (size_t)(end - at), 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        at += count > 0 ? count : 0;
    }
    return true;
}

void channels_await(const struct child *children, int count, int milliseconds, bool *is_ready)
{
    struct pollfd sockets[MOST_CHILDREN] = {0};
    for (int i = 0; i < count; i++)
        sockets[i] =
            (struct pollfd){children[i].patience ? (int)children[i].channel : -1, POLLIN, 0};
    (void)poll(sockets, (nfds_t)count, milliseconds);
    for (int i = 0; i < count; i++)
        is_ready[i] = sockets[i].revents != 0;
}

/* Returns an errno, or 0. */
static int spawn(struct child *child, int childs_socket, const char *program, const char *command)
{
    char *const words[] = {(char *)process_name, (char *)command, NULL};
    const int streams[] = {childs_socket, (int)child->log, (int)child->log};
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    for (int i = 0; !cause && i < COUNT_OF(streams); i++)
        cause = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    pid_t process = 0;
    if (!cause)
        cause = posix_spawn(&process, program, &actions, NULL, words, environ);
    child->process = process;
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static void close_files(struct child *child)
{
    os_close(child->channel);
    os_close(child->log);
    *child = (struct child){0};
}

bool child_start(struct child *child, const char *command, struct error *err)
{
    const struct timeval stall_limit = {STALL_LIMIT_S, 0};
    char program[OS_PATH_BYTES];
    os_own_executable(program);
    int ends[] = {-1, -1};
    const bool has_socket = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    *child = (struct child){.channel = ends[0],
                            .log = has_socket ? memfd_create("log", MFD_CLOEXEC) : -1};
    const int cause = child->log < 0 ? errno : spawn(child, ends[1], program, command);
    close(ends[1]);
    if (cause) {
        close_files(child);
        return error_set(err, "cannot start a process from %s: %s; %s", program, strerror(cause),
                         cause == ENOENT ? "mount /proc" : "close other programs");
    }
    (void)setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &stall_limit, sizeof stall_limit);
    (void)setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &stall_limit, sizeof stall_limit);
    return true;
}

void child_kill(const struct child *child)
{
    (void)kill((pid_t)child->process, SIGKILL);
}

void child_reap(struct child *child, char *ending, size_t size)
{
    const double end = milliseconds_now() + EXIT_LIMIT_MS;
    int status = 0;
    child_kill(child);
    while (waitpid((pid_t)child->process, &status, WNOHANG) == 0 && milliseconds_now() < end)
        (void)poll(NULL, 0, 1);
    close_files(child);
    if (WIFSIGNALED(status))
        (void)snprintf(ending, size, "%s", strsignal(WTERMSIG(status)));
    else
        (void)snprintf(ending, size, "exit status %d", WEXITSTATUS(status));
}

bool take_channel(struct parent *parent)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)prctl(PR_SET_NAME, process_name);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* A driver may run a linker, which must not keep a dead child's socket open. */
    parent->channel = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    (void)dup2(STDOUT_FILENO, STDIN_FILENO);
    /* This also fails if the parent ended before the first line above took effect. */
    return send((int)parent->channel, "", 0, MSG_NOSIGNAL) == 0;
}

bool empty_own_log(void)
{
    return ftruncate(STDOUT_FILENO, 0) == 0 && lseek(STDOUT_FILENO, 0, SEEK_SET) == 0;
}
