#include "base/os/thread.h"

#include <locale.h>

#ifdef __APPLE__
#include <xlocale.h>
#endif

void *os_plain_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void os_free_locale(void *locale)
{
    freelocale(locale);
}

void *os_use_locale(void *locale)
{
    return uselocale(locale);
}

bool os_call_deeply(struct os_stack *stack, os_work *work, void *context)
{
    (void)stack;
    work(context);
    return true;
}

void os_call_back(struct os_stack *stack, os_work *work, void *context)
{
    (void)stack;
    work(context);
}
