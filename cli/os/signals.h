/* Requests to end the command, such as Ctrl-C. */
#ifndef CLI_OS_SIGNALS_H
#define CLI_OS_SIGNALS_H

#include <pthread.h>
#include <stdbool.h>

/* Between these two calls, a signal to end the process waits, so that no temporary file is left
 * behind. A second signal does not wait. */
void hold_signals(void);
void release_signals(void);
bool is_signal_waiting(void);
/* Prepares for those, and makes a limit on the size of files an error like any other. */
void catch_signals(void);
/* Starts a thread that leaves signals to the others. */
bool start_deaf_thread(pthread_t *thread, void *(*work)(void *), void *argument);

#endif
