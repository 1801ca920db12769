#include "provider/support/progress.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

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
        (void)fprintf(stderr, "\033[Kclonx: %s (%d s)\r", progress->doing, seconds++);
        next.tv_sec++;
    }
    pthread_mutex_unlock(&progress->mutex);
    if (seconds > QUIET_SECONDS)
        (void)fputs("\033[K", stderr);
    return NULL;
}

struct progress *progress_begin(const char *doing)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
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
