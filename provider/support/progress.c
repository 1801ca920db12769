#include "provider/support/progress.h"

#include "base/os/console.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    QUIET_SECONDS = 2
};

struct progress {
    const char *doing;
    pthread_t thread;
    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t ending;
    bool has_ended;
};

/* The cursor goes back to the line's start, so that a line of the log writes over it. */
static void *count_seconds(void *context)
{
    struct progress *progress = context;
    struct timespec next;
    clock_gettime(CLOCK_REALTIME, &next);
    next.tv_sec += QUIET_SECONDS;
    int seconds = QUIET_SECONDS;
    pthread_mutex_lock(&progress->mutex);
    while (!progress->has_ended) {
        if (pthread_cond_timedwait(&progress->ending, &progress->mutex, &next) == 0)
            continue;
        char line[256];
        (void)snprintf(line, sizeof line, "clonx: %s (%d s)\r", progress->doing, seconds++);
        os_overwrite_line(line);
        next.tv_sec++;
    }
    pthread_mutex_unlock(&progress->mutex);
    if (seconds > QUIET_SECONDS)
        os_overwrite_line("");
    return NULL;
}

struct progress *progress_begin(const char *doing)
{
    if (os_terminal_columns() == 0)
        return NULL;
    struct progress *progress = malloc(sizeof *progress);
    if (!progress)
        return NULL;
    *progress = (struct progress){doing, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .ending = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&progress->thread, NULL, count_seconds, progress) == 0)
        return progress;
    free(progress);
    return NULL;
}

void progress_end(struct progress *progress)
{
    if (!progress)
        return;
    pthread_mutex_lock(&progress->mutex);
    progress->has_ended = true;
    pthread_cond_signal(&progress->ending);
    pthread_mutex_unlock(&progress->mutex);
    pthread_join(progress->thread, NULL);
    free(progress);
}
