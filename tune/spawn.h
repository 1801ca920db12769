/* What process.c needs of the operating system. A child's standard input is a channel that carries
 * bytes in both directions, and its output goes to a nameless file. */
#ifndef TUNE_SPAWN_H
#define TUNE_SPAWN_H

#include "tune/process.h"

enum {
    STALL_LIMIT_S = 10,  /* in the middle of a message */
    EXIT_LIMIT_MS = 2000 /* a process may never leave a driver that hangs */
};

/* Moves all the bytes, or fails. */
bool channel_transfer(os_file channel, void *data, size_t size, bool sends);
/* Waits until one of those that are expected to speak has done so or died, and marks it. */
void channels_await(const struct child *children, int count, int milliseconds, bool *is_ready);

void child_kill(const struct child *child);
/* Kills it, waits a moment for its end, and makes it all zeros. `ending` gets how it ended. */
void child_reap(struct child *child, char *ending, size_t size);

/* The child's side. The first fails if child_start() did not start this process. */
bool take_channel(struct parent *parent);
bool empty_own_log(void);

#endif
