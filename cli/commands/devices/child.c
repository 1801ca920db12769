#include "cli/commands/devices/child.h"

#include "base/writer.h"
#include "cli/model.h"
#include "cli/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MS = 1000,
    SHOWN_LOG_BYTES = 600
};

static _Noreturn void become_child(struct cli *cli, child_work work, const void *task,
                                   const struct child *self)
{
    detach_process(fileno(self->log));
    if (setjmp(cli->arena->heap->escape) == 0)
        work(cli, self, task);
    _exit(0);
}

static bool cannot_start(struct cli *cli, struct child *child)
{
    error_format(cli->err, "cannot start a process for the test: %s; close other programs",
                 strerror(errno));
    child_stop(child);
    return false;
}

bool child_start(struct cli *cli, child_work work, const void *task, struct child *child)
{
    int ends[2];
    *child = (struct child){.pipe = -1, .log = tmpfile()};
    if (!child->log || pipe(ends) != 0)
        return cannot_start(cli, child);
    /* A driver may run a linker, which must not keep a dead child's end open. */
    (void)fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    (void)fflush(stdout);
    const pid_t process = fork();
    child->pipe = ends[process == 0];
    if (process == 0)
        become_child(cli, work, task, child);
    child->process = process > 0 ? process : 0;
    const bool ok = process > 0 || cannot_start(cli, child);
    close(ends[1]);
    return ok;
}

void child_answer(const struct child *self, cJSON *answer)
{
    char *text = cJSON_PrintUnformatted(answer);
    if (!text || ftruncate(fileno(self->log), 0) != 0 ||
        lseek(fileno(self->log), 0, SEEK_SET) != 0 || dprintf(self->pipe, "%s\n", text) < 0)
        _exit(1);
    cJSON_free(text);
    cJSON_Delete(answer);
}

static const char *last_words(struct cli *cli, const struct child *child)
{
    char text[SHOWN_LOG_BYTES + 1] = "";
    const off_t size = lseek(fileno(child->log), 0, SEEK_END);
    ssize_t count = pread(fileno(child->log), text, SHOWN_LOG_BYTES,
                          size > SHOWN_LOG_BYTES ? size - SHOWN_LOG_BYTES : 0);
    while (count > 0 && text[count - 1] == '\n')
        text[--count] = '\0';
    return count > 0 ? arena_printf(cli->arena, ", after printing:\n%s", text) : "";
}

static void explain_end(struct cli *cli, struct child *child)
{
    int status = 0;
    if (await_process(child->process, &status))
        child->process = 0;
    const char *how = WIFSIGNALED(status)
                          ? strsignal(WTERMSIG(status))
                          : arena_printf(cli->arena, "exit status %d", WEXITSTATUS(status));
    error_format(cli->err, "the driver crashed (%s)%s", how, last_words(cli, child));
}

cJSON *child_await(struct cli *cli, struct child *child, int seconds)
{
    const double end = milliseconds_now() + 1e3 * seconds;
    struct writer line = {.arena = cli->arena};
    while (milliseconds_now() < end) {
        struct pollfd source = {child->pipe, POLLIN, 0};
        char byte = 0;
        if (poll(&source, 1, POLL_MS) <= 0)
            continue;
        if (read(child->pipe, &byte, 1) != 1) {
            explain_end(cli, child);
            return NULL;
        }
        if (byte != '\n') {
            writer_printf(&line, "%c", byte);
            continue;
        }
        cJSON *answer = cJSON_Parse(writer_text(&line));
        if (!answer)
            arena_exhausted(cli->arena);
        return answer;
    }
    child->has_hung = true;
    error_format(cli->err, "the driver did not answer within %d s%s", seconds,
                 last_words(cli, child));
    return NULL;
}

void child_stop(struct child *child)
{
    if (child->process) {
        (void)kill(child->process, SIGKILL);
        (void)await_process(child->process, NULL);
    }
    if (child->pipe >= 0)
        close(child->pipe);
    if (child->log)
        (void)fclose(child->log);
}
