/* GCC 12 takes GetCurrentFiber()'s read of the thread's block for one through a null pointer. */
#pragma GCC diagnostic ignored "-Warray-bounds"

#include "base/os/thread.h"

#include "base/os/windows.h"

#include <float.h>
#include <locale.h>

/* msvcrt.dll has one locale for the whole process. But numbers are printed and read by mingw-w64's
 * own functions, which are linked in, and the linker sends their question about it here. */
static const struct lconv plain = {.decimal_point = ".", .thousands_sep = "", .grouping = ""};

struct lconv *__wrap_localeconv(void) // NOLINT(bugprone-reserved-identifier)
{
    return (struct lconv *)&plain;
}

void *os_plain_locale(void)
{
    return (void *)&plain;
}

void os_free_locale(void *locale)
{
    (void)locale;
}

void *os_use_locale(void *locale)
{
    (void)locale;
    return os_plain_locale();
}

/* A fiber may not return, so it is deleted while it waits. */
static void CALLBACK run_fiber(void *context)
{
    struct os_stack *stack = context;
    _fpreset(); /* mingw-w64's mathematics needs the x87's whole precision */
    stack->work(stack->context);
    stack->work = NULL;
    SwitchToFiber(stack->caller);
}

bool os_call_deeply(struct os_stack *stack, os_work *work, void *context)
{
    const bool was_fiber = IsThreadAFiber();
    *stack = (struct os_stack){.work = work, .context = context};
    stack->caller = was_fiber ? GetCurrentFiber() : ConvertThreadToFiber(NULL);
    if (!stack->caller)
        return false;
    stack->own = CreateFiberEx(0, OS_STACK_BYTES, FIBER_FLAG_FLOAT_SWITCH, run_fiber, stack);
    if (stack->own) {
        for (SwitchToFiber(stack->own); stack->work; SwitchToFiber(stack->own))
            stack->work(stack->context);
        DeleteFiber(stack->own);
    }
    if (!was_fiber)
        (void)ConvertFiberToThread();
    return stack->own != NULL;
}

void os_call_back(struct os_stack *stack, os_work *work, void *context)
{
    stack->work = work;
    stack->context = context;
    SwitchToFiber(stack->caller);
}
