#include "cli/progress.h"

#include "base/timing.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_COLUMNS = 80,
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

static bool can_show_progress(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

/* A line that wraps cannot be erased, so it is cut. */
static void draw(const struct progress_line *line)
{
    char time[32] = "";
    const int seconds = (int)((milliseconds_now() - line->since_ms) / 1000);
    if (seconds >= QUIET_SECONDS)
        (void)snprintf(time, sizeof time, " (%d s)", seconds);
    struct winsize window = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int room = (window.ws_col > 0 ? window.ws_col : DEFAULT_COLUMNS) - 1 - (int)strlen(time);
    if (room > 0)
        (void)fprintf(stderr, "\r\033[K%.*s%s", room, line->text, time);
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
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    line->has_ticker = pthread_create(&line->ticker, NULL, tick, line) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return line;
}

void show_progress(struct cli *cli, const char *format, ...)
{
    if (!cli->progress && can_show_progress())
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
    (void)fputs("\r\033[K", stderr);
}
