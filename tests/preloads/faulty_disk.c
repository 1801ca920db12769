/* Preloaded by tests/test_interrupted_writes.py. When the command has written a file and would
 * keep it, this sends the signal $SIGNAL, or finds the disk full if there is none. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t command;

__attribute__((constructor)) static void remember_command(void)
{
    command = getpid();
}

int fsync(int fd)
{
    (void)fd;
    /* The tuner's workers run the driver, whose own files are not at issue. */
    if (getpid() != command)
        return 0;
    const char *number = getenv("SIGNAL");
    if (number)
        (void)raise((int)strtol(number, NULL, 10));
    errno = ENOSPC;
    return -1;
}
