#include "compiler/call.h"

#include "base/os/thread.h"
#include "base/timing.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROGRESS_EVERY_MS = 20
};

/* These two need no memory. */
static const clonx_diagnostic out_of_memory = {
    sizeof out_of_memory, CLONX_NO_MEMORY,
    .message = "out of memory; close other programs or use smaller sizes"};
static const clonx_diagnostic cancelled = {sizeof cancelled, CLONX_CANCELLED,
                                           .message = "the compilation was cancelled"};

struct call {
    call_step *start;
    call_step *work;
    void *context;

    struct compilation *compilation;
    struct listener application;
    struct os_stack stack;
    void *plain_locale;
    void *callers_locale;
    fenv_t callers_arithmetic;
    double last_progress_ms;
    bool is_cancelled;
    enum heap_outcome outcome;
    clonx_diagnostic *failure;
};

static void enter_library(struct call *call)
{
    call->callers_locale = os_use_locale(call->plain_locale);
    (void)fegetenv(&call->callers_arithmetic);
    (void)fesetenv(FE_DFL_ENV);
}

static void leave_library(struct call *call)
{
    (void)fesetenv(&call->callers_arithmetic);
    os_use_locale(call->callers_locale);
}

/* One of the two is NULL. */
struct report {
    struct call *call;
    const clonx_diagnostic *notice;
    const clonx_progress *progress;
};

static void tell_application(void *context)
{
    const struct report *report = context;
    struct call *call = report->call;
    const struct listener *application = &call->application;
    leave_library(call);
    if (report->notice)
        application->on_notice(application->context, report->notice);
    else
        call->is_cancelled = application->on_progress(application->context, report->progress) != 0;
    enter_library(call);
}

static void relay_notice(void *context, const clonx_diagnostic *notice)
{
    struct call *call = context;
    if (call->application.on_notice)
        os_call_back(&call->stack, tell_application, &(struct report){call, .notice = notice});
}

static int32_t relay_progress(void *context, const clonx_progress *progress)
{
    struct call *call = context;
    if (!call->application.on_progress)
        return 0;
    os_call_back(&call->stack, tell_application, &(struct report){call, .progress = progress});
    call->last_progress_ms = milliseconds_now();
    return call->is_cancelled;
}

static bool is_cancelled(void *context)
{
    struct call *call = context;
    if (!call->is_cancelled && call->application.on_progress &&
        milliseconds_now() >= call->last_progress_ms + PROGRESS_EVERY_MS)
        relay_progress(call, &call->compilation->progress);
    return call->is_cancelled;
}

static const char *append_text(char **end, const char *text)
{
    if (!text)
        return NULL;
    const size_t bytes = strlen(text) + 1;
    *end += bytes;
    return memcpy(*end - bytes, text, bytes);
}

/* The texts follow the struct, in the same allocation. */
static clonx_diagnostic *export_error(const struct error *err)
{
    static const int codes[] = {
        [ERROR_REFUSED] = CLONX_REFUSED,
        [ERROR_UNSUPPORTED] = CLONX_UNSUPPORTED,
        [ERROR_NEEDS_OPTION] = CLONX_NEEDS_OPTION,
        [ERROR_INVALID] = CLONX_INVALID,
        [ERROR_IO] = CLONX_IO,
        [ERROR_DAMAGED] = CLONX_DAMAGED,
        [ERROR_TOO_NEW] = CLONX_TOO_NEW,
    };
    const char *texts[] = {err->message, err->about.node, err->about.option, err->about.subject};
    size_t bytes = sizeof(clonx_diagnostic);
    for (int i = 0; i < COUNT_OF(texts); i++)
        bytes += texts[i] ? strlen(texts[i]) + 1 : 0;
    clonx_diagnostic *diagnostic = malloc(bytes);
    if (!diagnostic)
        return (clonx_diagnostic *)&out_of_memory;
    char *end = (char *)(diagnostic + 1);
    for (int i = 0; i < COUNT_OF(texts); i++)
        texts[i] = append_text(&end, texts[i]);
    *diagnostic = (clonx_diagnostic){sizeof *diagnostic, codes[err->kind], texts[0],
                                     texts[1],           texts[2],         texts[3]};
    return diagnostic;
}

static void work_in_heap(void *context)
{
    struct call *call = context;
    struct compilation *c = call->compilation;
    if (call->start(c, call->context)) {
        call->application = c->options.listener;
        c->options.listener = (struct listener){relay_notice, relay_progress, call};
        if (call->work(c, call->context))
            return;
    }
    call->failure = export_error(c->err);
}

static void run_heap(void *context)
{
    struct call *call = context;
    call->outcome = heap_run(call->compilation->arena->heap, work_in_heap, call);
}

clonx_diagnostic *perform_call(call_step *start, call_step *work, void *context)
{
    struct call *call = &(struct call){start, work, .context = context};
    struct heap heap = {.is_cancelled = is_cancelled, .context = call};
    struct arena arena = {.heap = &heap};
    struct error err;
    struct compilation compilation = {
        .arena = &arena, .err = &err, .progress.size = sizeof(clonx_progress)};
    call->compilation = &compilation;
    call->plain_locale = os_plain_locale();
    if (!call->plain_locale)
        return (clonx_diagnostic *)&out_of_memory;
    enter_library(call);
    const enum heap_outcome outcome =
        os_call_deeply(&call->stack, run_heap, call) ? call->outcome : HEAP_EXHAUSTED;
    leave_library(call);
    os_free_locale(call->plain_locale);
    if (outcome == HEAP_RETURNED)
        return call->failure;
    if (outcome == HEAP_BROKEN) {
        error_format(&err, "%s", heap.broken);
        return export_error(&err);
    }
    return (clonx_diagnostic *)(outcome == HEAP_CANCELLED ? &cancelled : &out_of_memory);
}

void clonx_compiler_free(void *memory)
{
    if (memory != &out_of_memory && memory != &cancelled)
        free(memory);
}
