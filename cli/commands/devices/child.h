/* The child process of `clonx devices`, which makes the calls that a driver may crash or hang in.
 * Its parent sends it a struct task, and then the selector of a device. */
#ifndef CLI_COMMANDS_DEVICES_CHILD_H
#define CLI_COMMANDS_DEVICES_CHILD_H

#include "cli/commands/devices/trial.h"

enum task_kind {
    TASK_LIST,   /* the answer is the text of clonx_devices() */
    TASK_CHOOSE, /* a struct choice */
    TASK_CHECK   /* a struct check for each sample */
};

struct task {
    enum task_kind kind;
    int target; /* a position in `targets` */
    int first_sample;
};

/* The device that the runtime would run a model on. */
struct choice {
    int index;
    char passed_over[1024]; /* why it is not the best that the selector matches, or "" */
};

struct check {
    enum verdict verdict;
    bool suits;
    char reason[4096];
};

#endif
