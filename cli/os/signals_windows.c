#include "cli/os/signals.h"

#include "base/os/windows.h"

#include <stdatomic.h>

/* The handler, which runs on a thread of its own, can reach nothing else. */
static atomic_bool are_signals_held;
static atomic_bool is_waiting;

void hold_signals(void)
{
    are_signals_held = true;
}

void release_signals(void)
{
    are_signals_held = false;
    if (is_waiting)
        ExitProcess(STATUS_CONTROL_C_EXIT);
}

bool is_signal_waiting(void)
{
    return is_waiting;
}

/* False lets Windows end the process. */
static BOOL WINAPI on_event(DWORD event)
{
    (void)event;
    return !atomic_exchange(&is_waiting, true) && are_signals_held;
}

void catch_signals(void)
{
    (void)SetConsoleCtrlHandler(on_event, TRUE);
}

bool start_deaf_thread(pthread_t *thread, void *(*work)(void *), void *argument)
{
    return pthread_create(thread, NULL, work, argument) == 0;
}
