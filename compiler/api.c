/* The functions of clonx_compiler.h. Each call gets a heap of its own, and runs with the "C" locale
 * and the default floating-point environment, whatever the application has chosen. Both settings
 * belong to the thread, and the application gets its own back for each callback. */
#include "base/timing.h"
#include "compiler/compilation.h"

#include <fenv.h>
#include <locale.h>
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
    const clonx_source *model;
    const clonx_compile_options *options;
    const char *path; /* of the bundle */
    bool (*work)(struct call *call);

    struct compilation *compilation;
    struct listener application;
    locale_t plain_locale;
    locale_t callers_locale;
    fenv_t callers_arithmetic;
    double last_progress_ms;
    bool is_cancelled;

    void *result;
    uint64_t result_bytes;
    clonx_diagnostic *failure;
};

static void enter_library(struct call *call)
{
    call->callers_locale = uselocale(call->plain_locale);
    (void)fegetenv(&call->callers_arithmetic);
    (void)fesetenv(FE_DFL_ENV);
}

static void leave_library(struct call *call)
{
    (void)fesetenv(&call->callers_arithmetic);
    uselocale(call->callers_locale);
}

static void relay_notice(void *context, const clonx_diagnostic *notice)
{
    struct call *call = context;
    if (!call->application.on_notice)
        return;
    leave_library(call);
    call->application.on_notice(call->application.context, notice);
    enter_library(call);
}

static int32_t relay_progress(void *context, const clonx_progress *progress)
{
    struct call *call = context;
    if (!call->application.on_progress)
        return 0;
    leave_library(call);
    call->is_cancelled = call->application.on_progress(call->application.context, progress) != 0;
    enter_library(call);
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
    if (compilation_start(c, call->model, call->options)) {
        call->application = c->options.listener;
        c->options.listener = (struct listener){relay_notice, relay_progress, call};
        if (call->work(call))
            return;
    }
    call->failure = export_error(c->err);
}

static clonx_diagnostic *perform(struct call *call)
{
    struct heap heap = {.is_cancelled = is_cancelled, .context = call};
    struct arena arena = {.heap = &heap};
    struct error err;
    struct compilation compilation = {
        .arena = &arena, .err = &err, .progress.size = sizeof(clonx_progress)};
    call->compilation = &compilation;
    call->plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!call->plain_locale)
        return (clonx_diagnostic *)&out_of_memory;
    enter_library(call);
    const enum heap_outcome outcome = heap_run(&heap, work_in_heap, call);
    leave_library(call);
    freelocale(call->plain_locale);
    if (outcome == HEAP_RETURNED)
        return call->failure;
    free(call->result);
    call->result = NULL;
    call->result_bytes = 0;
    if (outcome == HEAP_BROKEN) {
        error_format(&err, "%s", heap.broken);
        return export_error(&err);
    }
    return (clonx_diagnostic *)(outcome == HEAP_CANCELLED ? &cancelled : &out_of_memory);
}

static void export_result(struct call *call, struct pieces pieces)
{
    call->result_bytes = pieces_size(pieces);
    call->result = malloc(pieces_size(pieces));
    if (!call->result)
        arena_exhausted(call->compilation->arena);
    pieces_copy(call->compilation->arena, pieces, call->result);
}

static bool compile(struct compilation *c, struct pieces *bundle)
{
    return compilation_load(c) && compilation_optimise(c) && compilation_generate(c, bundle);
}

static bool compile_to_memory(struct call *call)
{
    struct pieces bundle;
    if (!compile(call->compilation, &bundle))
        return false;
    export_result(call, bundle);
    return true;
}

static bool compile_to_file(struct call *call)
{
    struct compilation *c = call->compilation;
    struct pieces bundle;
    return compilation_may_write(c, call->path) && compile(c, &bundle) &&
           file_write_pieces(c->arena, call->path, bundle, c->err);
}

static bool describe(struct call *call)
{
    struct compilation *c = call->compilation;
    const char *json = NULL;
    if (!frontend_describe(c->arena, &c->model, &json, c->err))
        return compilation_fail(c);
    export_result(call,
                  (struct pieces){&(struct bytes){(const uint8_t *)json, strlen(json) + 1}, 1, 1});
    return true;
}

static bool refuse_null(struct call *call)
{
    return error_set_as(call->compilation->err, ERROR_INVALID, "the place for the result is NULL");
}

clonx_diagnostic *clonx_compile(const clonx_source *model, const clonx_compile_options *options,
                                void **bundle, uint64_t *bytes)
{
    struct call call = {model, options, .work = bundle && bytes ? compile_to_memory : refuse_null};
    clonx_diagnostic *failure = perform(&call);
    if (bundle && bytes) {
        *bundle = call.result;
        *bytes = call.result_bytes;
    }
    return failure;
}

clonx_diagnostic *clonx_compile_to_file(const clonx_source *model,
                                        const clonx_compile_options *options, const char *path)
{
    return perform(
        &(struct call){model, options, path, .work = path ? compile_to_file : refuse_null});
}

clonx_diagnostic *clonx_source_describe(const clonx_source *model, char **json)
{
    struct call call = {model, .work = json ? describe : refuse_null};
    clonx_diagnostic *failure = perform(&call);
    if (json)
        *json = call.result;
    return failure;
}

int32_t clonx_compiler_version(void)
{
    return CLONX_VERSION;
}

void clonx_compiler_free(void *memory)
{
    if (memory != &out_of_memory && memory != &cancelled)
        free(memory);
}
