#include "cli/progress.h"

#include "base/os/console.h"
#include "base/timing.h"
#include "cli/os/signals.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    QUIET_SECONDS = 2
};

struct progress_line {
    pthread_mutex_t mutex; /* guards all but the thread */
    pthread_cond_t ending;
    bool has_ended;
    char text[256];
    double since_ms;
    pthread_t ticker;
    bool has_ticker;
};

static void rewrite(const char *text)
{
    os_write_text(stderr, "\r", 1);
    os_overwrite_line(text);
}

/* A line that wraps cannot be erased, so it is cut. */
static void draw(const struct progress_line *line)
{
    char time[32] = "";
    const int seconds = (int)((milliseconds_now() - line->since_ms) / 1000);
    if (seconds >= QUIET_SECONDS)
        (void)snprintf(time, sizeof time, " (%d s)", seconds);
    const int room = os_terminal_columns() - 1 - (int)strlen(time);
    if (room <= 0)
        return;
    char shown[sizeof line->text + sizeof time];
    (void)snprintf(shown, sizeof shown, "%.*s%s", room, line->text, time);
    rewrite(shown);
}

static void *tick(void *context)
{
    struct progress_line *line = context;
    pthread_mutex_lock(&line->mutex);
    while (!line->has_ended) {
        struct timespec next;
        (void)clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec++;
        if (pthread_cond_timedwait(&line->ending, &line->mutex, &next) != 0)
            draw(line);
    }
    pthread_mutex_unlock(&line->mutex);
    return NULL;
}

/* The thread takes no signals, as the command holds them back while it writes a file. */
static struct progress_line *start_line(void)
{
    struct progress_line *line = malloc(sizeof *line);
    if (!line)
        return NULL;
    *line = (struct progress_line){PTHREAD_MUTEX_INITIALIZER, .ending = PTHREAD_COND_INITIALIZER};
    line->has_ticker = start_deaf_thread(&line->ticker, tick, line);
    return line;
}

void show_progress(struct cli *cli, const char *format, ...)
{
    if (!cli->progress && os_terminal_columns() > 0)
        cli->progress = start_line();
    struct progress_line *line = cli->progress;
    if (!line)
        return;
    pthread_mutex_lock(&line->mutex);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(line->text, sizeof line->text, format, args);
    va_end(args);
    for (unsigned char *at = (unsigned char *)line->text; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?'; /* so that a byte takes one column */
    line->since_ms = milliseconds_now();
    draw(line);
    pthread_mutex_unlock(&line->mutex);
}

void clear_progress(struct cli *cli)
{
    struct progress_line *line = cli->progress;
    if (!line)
        return;
    pthread_mutex_lock(&line->mutex);
    line->has_ended = true;
    pthread_cond_signal(&line->ending);
    pthread_mutex_unlock(&line->mutex);
    if (line->has_ticker)
        pthread_join(line->ticker, NULL);
    free(line);
    cli->progress = NULL;
    rewrite("");
}
