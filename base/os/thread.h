/* What a thread needs of the system besides pthreads, which mingw-w64 has too. */
#ifndef BASE_OS_THREAD_H
#define BASE_OS_THREAD_H

#include <stdbool.h>

enum {
    OS_STACK_BYTES = 8 << 20 /* the compiler recurses over expressions */
};

/* The "C" locale, or NULL if there is no memory. */
void *os_plain_locale(void);
void os_free_locale(void *locale);
/* Gives the thread a locale, unless that is NULL, and returns the one that it had. */
void *os_use_locale(void *locale);

typedef void os_work(void *context);

/* A Windows thread usually has only 1 MiB of stack, so work there moves to a larger one, though it
 * stays on its thread. Zeros are ready for use. */
struct os_stack {
    void *caller;
    void *own;
    os_work *work; /* what the other of those is to do next */
    void *context;
};

/* False if there is no memory for it. */
bool os_call_deeply(struct os_stack *stack, os_work *work, void *context);
/* From within that, calls the application on the stack that it knows: Python and .NET check. */
void os_call_back(struct os_stack *stack, os_work *work, void *context);

#endif
