/* The channel is a named pipe. A job object ends the child when its parent's handle closes. */
#include "tune/spawn.h"

#include "base/os/environment.h"
#include "base/os/paths.h"
#include "base/os/windows.h"

#include <io.h>
#include <stdio.h>

enum {
    PIPE_BYTES = 1 << 20
};

/* Ends an overlapped call, which is cancelled if it takes longer than that. */
static bool finish(HANDLE pipe, OVERLAPPED *call, DWORD milliseconds, DWORD *count)
{
    if (WaitForSingleObject(call->hEvent, milliseconds) != WAIT_OBJECT_0)
        (void)CancelIoEx(pipe, call);
    return GetOverlappedResult(pipe, call, count, TRUE);
}

/* The child's end is not overlapped, so there this waits as long as it takes. */
bool channel_transfer(os_file channel, void *data, size_t size, bool sends)
{
    HANDLE pipe = handle_of(channel);
    HANDLE event = CreateEventW(NULL, TRUE, FALSE, NULL);
    bool ok = event != NULL;
    for (char *at = data, *end = at + size; ok && at < end;) {
        const DWORD wanted = end - at < PIPE_BYTES ? (DWORD)(end - at) : PIPE_BYTES;
        OVERLAPPED call = {.hEvent = event};
        DWORD count = 0;
        ok = (sends ? WriteFile(pipe, at, wanted, &count, &call)
                    : ReadFile(pipe, at, wanted, &count, &call)) ||
             (GetLastError() == ERROR_IO_PENDING &&
              finish(pipe, &call, 1000 * STALL_LIMIT_S, &count));
        at += count;
    }
    if (event)
        (void)CloseHandle(event);
    return ok;
}

/* A read of no bytes ends when there are some. */
void channels_await(const struct child *children, int count, int milliseconds, bool *is_ready)
{
    OVERLAPPED reads[MOST_CHILDREN] = {0};
    HANDLE events[MOST_CHILDREN];
    int owners[MOST_CHILDREN];
    DWORD pending = 0;
    char nothing;
    for (int i = 0; i < count; i++) {
        if (!children[i].patience)
            continue;
        events[pending] = reads[pending].hEvent = CreateEventW(NULL, TRUE, FALSE, NULL);
        is_ready[i] =
            ReadFile(handle_of(children[i].channel), &nothing, 0, NULL, &reads[pending]) ||
            GetLastError() != ERROR_IO_PENDING;
        milliseconds = is_ready[i] ? 0 : milliseconds;
        if (is_ready[i])
            (void)CloseHandle(events[pending]);
        else
            owners[pending++] = i;
    }
    if (pending == 0)
        Sleep((DWORD)milliseconds);
    else
        (void)WaitForMultipleObjects(pending, events, FALSE, (DWORD)milliseconds);
    for (DWORD i = 0; i < pending; i++) {
        is_ready[owners[i]] =
            finish(handle_of(children[owners[i]].channel), &reads[i], 0, &(DWORD){0}) ||
            GetLastError() != ERROR_OPERATION_ABORTED;
        (void)CloseHandle(events[i]);
    }
}

/* Returns the child's end. The pipe has room for one client, so no other can have joined it. */
static HANDLE open_channel(struct child *child)
{
    char name[80];
    (void)snprintf(name, sizeof name, "\\\\.\\pipe\\clonx-%lu-%p-%llu", GetCurrentProcessId(),
                   (void *)child, GetTickCount64());
    child->channel = (os_file)CreateNamedPipeA(
        name, PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | FILE_FLAG_FIRST_PIPE_INSTANCE,
        PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
    if (child->channel == OS_NO_FILE)
        return INVALID_HANDLE_VALUE;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    return CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, &inherited, OPEN_EXISTING, 0, NULL);
}

static bool open_job(struct child *child)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    child->job = job ? (intptr_t)job : OS_NO_FILE;
    return job &&
           SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

/* In a group of its own, Ctrl-C does not reach it, which would look like a crash. */
static bool spawn(struct child *child, HANDLE childs_end, const char *command)
{
    char text[64];
    wchar_t line[sizeof text];
    wchar_t program[WIDE_PATH_LENGTH];
    (void)snprintf(text, sizeof text, "clonx %s", command);
    HANDLE log = handle_of(child->log);
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = childs_end,
                          .hStdOutput = log,
                          .hStdError = log};
    PROCESS_INFORMATION started;
    if (!MultiByteToWideChar(CP_UTF8, 0, text, -1, line, sizeof text) ||
        !GetModuleFileNameW(NULL, program, WIDE_PATH_LENGTH) ||
        !SetHandleInformation(log, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) ||
        !CreateProcessW(program, line, NULL, NULL, TRUE,
                        CREATE_SUSPENDED | CREATE_NEW_PROCESS_GROUP | DETACHED_PROCESS, NULL, NULL,
                        &start, &started))
        return false;
    child->process = (intptr_t)started.hProcess;
    (void)SetHandleInformation(log, HANDLE_FLAG_INHERIT, 0);
    (void)AssignProcessToJobObject(handle_of(child->job), started.hProcess);
    (void)ResumeThread(started.hThread);
    (void)CloseHandle(started.hThread);
    return true;
}

static void close_handles(struct child *child)
{
    os_close(child->channel);
    os_close(child->log);
    os_close(child->job);
    *child = (struct child){0};
}

bool child_start(struct child *child, const char *command, struct error *err)
{
    *child = (struct child){.channel = OS_NO_FILE, .log = os_open_temporary(), .job = OS_NO_FILE};
    const bool has_log = child->log != OS_NO_FILE;
    HANDLE childs_end = has_log ? open_channel(child) : INVALID_HANDLE_VALUE;
    const bool ok =
        childs_end != INVALID_HANDLE_VALUE && open_job(child) && spawn(child, childs_end, command);
    const DWORD cause = GetLastError();
    os_close((os_file)childs_end);
    if (!ok)
        close_handles(child);
    return ok ||
           error_set(err, "cannot start a process: Windows error %lu; %s", cause,
                     has_log ? "close other programs" : "set TMP to a folder that is writable");
}

void child_kill(const struct child *child)
{
    (void)TerminateProcess(handle_of(child->process), 1);
}

void child_reap(struct child *child, char *ending, size_t size)
{
    DWORD status = 0;
    child_kill(child);
    (void)WaitForSingleObject(handle_of(child->process), EXIT_LIMIT_MS);
    (void)GetExitCodeProcess(handle_of(child->process), &status);
    (void)snprintf(ending, size, status >> 16 ? "exception 0x%08lX" : "exit status %lu", status);
    os_close(child->process);
    close_handles(child);
}

bool take_channel(struct parent *parent)
{
    (void)SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    HANDLE pipe = GetStdHandle(STD_INPUT_HANDLE);
    parent->channel = (os_file)pipe;
    /* A driver may run a linker, which must not keep a dead child's pipe open. The reading end of a
     * shell's pipe cannot be flushed. */
    return SetHandleInformation(pipe, HANDLE_FLAG_INHERIT, 0) &&
           GetFileType(pipe) == FILE_TYPE_PIPE && FlushFileBuffers(pipe);
}

bool empty_own_log(void)
{
    HANDLE log = GetStdHandle(STD_OUTPUT_HANDLE);
    return SetFilePointer(log, 0, NULL, FILE_BEGIN) == 0 && SetEndOfFile(log);
}
