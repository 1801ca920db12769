/* For Linux. A child's standard input is a socket that carries the messages in both directions. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for memfd_create() and environ

#include "tune/process.h"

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

enum {
    STALL_LIMIT_S = 10, /* in the middle of a message */
    EXIT_LIMIT_MS = 2000,
    QUOTED_LOG_BYTES = 600
};

static const char process_name[] = "clonx";

struct header {
    int64_t tag;
    uint64_t size;
};

static bool transfer(int socket, void *data, size_t size, bool sends)
{
    for (char *at = data, *end = at + size; at < end;) {
        const ssize_t count = sends ? send(socket, at, (size_t)(end - at), MSG_NOSIGNAL)
                                    : recv(socket, at, (size_t)(end - at), 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        at += count > 0 ? count : 0;
    }
    return true;
}

static bool send_message(int socket, int tag, struct pieces pieces)
{
    struct header header = {tag, pieces_size(pieces)};
    bool ok = transfer(socket, &header, sizeof header, true);
    for (int i = 0; ok && i < pieces.count; i++)
        ok = transfer(socket, (void *)pieces.items[i].data, pieces.items[i].size, true);
    return ok;
}

static bool receive_message(int socket, struct arena *arena, struct message *message)
{
    struct header header;
    if (!transfer(socket, &header, sizeof header, false))
        return false;
    void *data = arena_alloc(arena, header.size + 1);
    *message = (struct message){(int)header.tag, data, header.size};
    return transfer(socket, data, header.size, false);
}

/* Returns an errno, or 0. */
static int spawn(struct child *child, int childs_socket, const char *command)
{
    char *const words[] = {(char *)process_name, (char *)command, NULL};
    const int streams[] = {childs_socket, child->log, child->log};
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    for (int i = 0; !cause && i < COUNT_OF(streams); i++)
        cause = posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    if (!cause)
        cause = posix_spawn(&child->process, OWN_EXECUTABLE, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static void close_files(struct child *child)
{
    close(child->socket);
    close(child->log);
    *child = (struct child){0};
}

bool child_start(struct child *child, const char *command, struct error *err)
{
    const struct timeval stall_limit = {STALL_LIMIT_S, 0};
    int ends[] = {-1, -1};
    const bool has_socket = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    *child = (struct child){.socket = ends[0],
                            .log = has_socket ? memfd_create("log", MFD_CLOEXEC) : -1};
    const int cause = child->log < 0 ? errno : spawn(child, ends[1], command);
    close(ends[1]);
    if (cause) {
        close_files(child);
        return error_set(err, "cannot start a process from %s: %s; %s", OWN_EXECUTABLE,
                         strerror(cause), cause == ENOENT ? "mount /proc" : "close other programs");
    }
    (void)setsockopt(child->socket, SOL_SOCKET, SO_SNDTIMEO, &stall_limit, sizeof stall_limit);
    (void)setsockopt(child->socket, SOL_SOCKET, SO_RCVTIMEO, &stall_limit, sizeof stall_limit);
    return true;
}

void child_send_pieces(const struct child *child, struct pieces pieces)
{
    if (!send_message(child->socket, 0, pieces))
        (void)kill(child->process, SIGKILL);
}

void child_send(const struct child *child, const void *data, size_t size)
{
    child_send_pieces(child, (struct pieces){&(struct bytes){data, size}, 1, 1});
}

void child_expect(struct child *child, int seconds)
{
    child->patience = seconds;
    child->since_ms = milliseconds_now();
}

/* Returns its wait status. A process may never leave a driver that hangs, so the wait has a limit.
 */
static int stop(struct child *child)
{
    const double end = milliseconds_now() + EXIT_LIMIT_MS;
    int status = 0;
    (void)kill(child->process, SIGKILL);
    while (waitpid(child->process, &status, WNOHANG) == 0 && milliseconds_now() < end)
        (void)poll(NULL, 0, 1);
    close_files(child);
    return status;
}

void children_stop(struct child *children, int count)
{
    /* All are killed first, so that they leave side by side. */
    for (int i = 0; i < count; i++)
        if (children[i].process)
            (void)kill(children[i].process, SIGKILL);
    for (int i = 0; i < count; i++)
        if (children[i].process)
            (void)stop(&children[i]);
}

static const char *quote_log(const struct child *child, struct arena *arena)
{
    char text[QUOTED_LOG_BYTES + 1] = "";
    const off_t size = lseek(child->log, 0, SEEK_END);
    ssize_t count = pread(child->log, text, QUOTED_LOG_BYTES,
                          size > QUOTED_LOG_BYTES ? size - QUOTED_LOG_BYTES : 0);
    while (count > 0 && text[count - 1] == '\n')
        text[--count] = '\0';
    return count > 0 ? arena_printf(arena, ", after printing:\n%s", text) : "";
}

static struct message give_up_on(struct child *child, int tag, struct arena *arena)
{
    const char *quote = quote_log(child, arena);
    const int patience = child->patience;
    const int status = stop(child);
    const char *ending = WIFSIGNALED(status)
                             ? strsignal(WTERMSIG(status))
                             : arena_printf(arena, "exit status %d", WEXITSTATUS(status));
    const char *text =
        tag == MESSAGE_HUNG
            ? arena_printf(arena, "the driver did not answer within %d s%s", patience, quote)
            : arena_printf(arena, "the driver crashed (%s)%s", ending, quote);
    return (struct message){tag, text, strlen(text)};
}

int children_await(struct child *children, int count, int milliseconds, struct arena *arena,
                   struct message *message)
{
    struct pollfd sockets[MOST_CHILDREN] = {0};
    for (int i = 0; i < count; i++)
        sockets[i] = (struct pollfd){children[i].patience ? children[i].socket : -1, POLLIN, 0};
    (void)poll(sockets, (nfds_t)count, milliseconds);
    for (int i = 0; i < count; i++) {
        struct child *child = &children[i];
        const bool is_late =
            child->patience && milliseconds_now() > child->since_ms + 1e3 * child->patience;
        if (!sockets[i].revents && !is_late)
            continue;
        if (!sockets[i].revents)
            *message = give_up_on(child, MESSAGE_HUNG, arena);
        else if (!receive_message(child->socket, arena, message))
            *message = give_up_on(child, MESSAGE_CRASHED, arena);
        child->patience = 0;
        return i;
    }
    return -1;
}

bool parent_connect(struct parent *parent, struct error *err)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)prctl(PR_SET_NAME, process_name);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* A driver may run a linker, which must not keep a dead child's socket open. */
    parent->socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    (void)dup2(STDOUT_FILENO, STDIN_FILENO);
    /* This also fails if the parent ended before the first line above took effect. */
    return send(parent->socket, "", 0, MSG_NOSIGNAL) == 0 ||
           error_set(err, "this command is only for the processes that clonx itself starts");
}

struct message parent_receive(const struct parent *parent, struct arena *arena)
{
    struct message message;
    if (!receive_message(parent->socket, arena, &message))
        _exit(1);
    return message;
}

void parent_send(const struct parent *parent, int tag, const void *data, size_t size)
{
    if (ftruncate(STDOUT_FILENO, 0) != 0 || lseek(STDOUT_FILENO, 0, SEEK_SET) != 0 ||
        !send_message(parent->socket, tag, (struct pieces){&(struct bytes){data, size}, 1, 1}))
        _exit(1);
}

bool parent_send_failure(const struct parent *parent, const struct error *err)
{
    parent_send(parent, MESSAGE_FAILED, err->message, strlen(err->message));
    return false;
}
