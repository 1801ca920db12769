#include "cli/os/signals.h"

#include <signal.h>

/* A signal handler can reach nothing else. */
static volatile sig_atomic_t are_signals_held;
static volatile sig_atomic_t waiting_signal;

void hold_signals(void)
{
    are_signals_held = true;
}

void release_signals(void)
{
    are_signals_held = false;
    if (waiting_signal)
        (void)raise(waiting_signal);
}

bool is_signal_waiting(void)
{
    return waiting_signal != 0;
}

static void on_signal(int number)
{
    waiting_signal = number;
    if (!are_signals_held)
        (void)raise(number);
}

void catch_signals(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction old;
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    }
    (void)signal(SIGXFSZ, SIG_IGN);
}

bool start_deaf_thread(pthread_t *thread, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const bool ok = pthread_create(thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}
