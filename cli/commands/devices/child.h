/* Work in a process of its own, so that a driver's crash or hang does not end the command. The
 * parent must not have used OpenCL, as drivers do not survive a fork. */
#ifndef CLI_COMMANDS_DEVICES_CHILD_H
#define CLI_COMMANDS_DEVICES_CHILD_H

#include "cli/json.h"

#include <sys/types.h>

struct child {
    pid_t process;
    int pipe;
    FILE *log; /* what it has printed since its last answer */
    bool has_hung;
};

typedef void (*child_work)(struct cli *cli, const struct child *self, const void *task);

/* After a success, call child_stop(). */
bool child_start(struct cli *cli, child_work work, const void *task, struct child *child);
/* In the child. Deletes the answer. */
void child_answer(const struct child *self, cJSON *answer);
/* The next answer, which the caller deletes. If the child ends or takes too long, it is NULL, and
 * `cli->err` says what happened. */
cJSON *child_await(struct cli *cli, struct child *child, int seconds);
void child_stop(struct child *child);

#endif
