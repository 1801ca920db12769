/* Supervises child processes, which stand between the program and an OpenCL driver that may crash
 * or hang. A child is a fresh run of this same executable with one argument, so it shares no memory
 * with its parent, and the two may exchange any struct that holds no pointers.
 *
 * A child never outlives its parent and dumps no core. What it prints is not shown, but quoted if
 * it crashes or hangs. spawn.h has what depends on the operating system. */
#ifndef TUNE_PROCESS_H
#define TUNE_PROCESS_H

#include "base/files.h"

enum {
    MOST_CHILDREN = 16 /* in one call of children_await() */
};

/* The tags from 0 up are the caller's own. The data of these is a sentence that gives the cause. */
enum {
    MESSAGE_FAILED = -1,  /* the child says so */
    MESSAGE_CRASHED = -2, /* the supervisor says these two, and has stopped the child */
    MESSAGE_HUNG = -3
};

struct message {
    int tag;
    const void *data; /* aligned for any type, and followed by a zero byte */
    size_t size;
};

/* All zeros is a child that is not running. */
struct child {
    intptr_t process;
    intptr_t job; /* on Windows, what ends it with its parent */
    os_file channel;
    os_file log;  /* a file of what it has printed since its last message */
    int patience; /* the seconds that its next message may take, or 0 if none is expected */
    double since_ms;
};

/* A path by which this program can be started again. */
const char *own_executable(struct arena *arena);

/* `command` is the child's argument. The program's main() must know it. */
bool child_start(struct child *child, const char *command, struct error *err);
/* The child must be waiting for a message. If it has died, children_await() will say so. */
void child_send(const struct child *child, const void *data, size_t size);
void child_send_pieces(const struct child *child, struct pieces pieces);
/* Has children_await() listen for one message, and give up on the child after this long. */
void child_expect(struct child *child, int seconds);
/* Returns the index of the child that the message is from or about, or -1 if the time has passed
 * without one. */
int children_await(struct child *children, int count, int milliseconds, struct arena *arena,
                   struct message *message);
/* Kills those that are running, and gives them a moment to let go of the device. */
void children_stop(struct child *children, int count);

/* The child's side. Sending and receiving end the process if the parent has gone. */
struct parent {
    os_file channel;
};

/* Fails if child_start() did not start this process. */
bool parent_connect(struct parent *parent, struct error *err);
struct message parent_receive(const struct parent *parent, struct arena *arena);
void parent_send(const struct parent *parent, int tag, const void *data, size_t size);
/* Sends MESSAGE_FAILED, and returns false. */
bool parent_send_failure(const struct parent *parent, const struct error *err);

#endif
