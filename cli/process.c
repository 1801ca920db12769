#include "cli/process.h"

#include "cli/model.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

enum {
    EXIT_LIMIT_MS = 2000
};

void detach_process(int output)
{
#ifdef __linux__
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (output >= 0) {
        (void)dup2(output, STDOUT_FILENO);
        (void)dup2(output, STDERR_FILENO);
    }
}

bool await_process(pid_t process, int *status)
{
    const double end = milliseconds_now() + EXIT_LIMIT_MS;
    while (waitpid(process, status, WNOHANG) == 0) {
        if (milliseconds_now() >= end)
            return false;
        (void)poll(NULL, 0, 1);
    }
    return true;
}
