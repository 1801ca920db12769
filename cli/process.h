/* For processes that stand between the command and a driver that may crash or hang. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Has a new process print to the file `output`, if that is not negative, dump no core, and end with
 * its parent, even in a kernel that hangs. */
void detach_process(int output);
/* A process may never leave a driver that hangs, so this waits only so long. `status` may be NULL.
 * Returns whether the process has ended. */
bool await_process(pid_t process, int *status);

#endif
