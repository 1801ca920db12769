/* Usage: compiler_sweep MODEL.onnx TUNING.json FOLDER
 *
 * Compiles and describes a model once for each allocation that this takes, and makes that one fail.
 * Then it cancels a compilation at each report of progress. The error must name the cause, and no
 * memory, mapping, descriptor or file may be left. All runs in the environment's locale, and the
 * last leaves FOLDER/model.clonx. */
#include "clonx_compiler.h"
#include "tests/faults/faults.h"

#include <cjson/cJSON.h>
#include <dirent.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

struct sweep {
    clonx_source model;
    clonx_compile_options options;
    const char *folder;
    char output[PATH_MAX];
    struct faults reports; /* of progress; one that "fails" cancels */
    int64_t supply_code;   /* a supply fails without a diagnostic */
    int complaints;
};

typedef clonx_diagnostic *(*operation)(struct sweep *sweep);

static clonx_diagnostic *to_memory(struct sweep *sweep)
{
    void *bundle = NULL;
    uint64_t bytes = 0;
    clonx_diagnostic *failure = clonx_compile(&sweep->model, &sweep->options, &bundle, &bytes);
    if (!failure)
        clonx_compiler_free(bundle);
    return failure;
}

/* Over an old file, so that the library checks what it would overwrite. */
static clonx_diagnostic *to_file(struct sweep *sweep)
{
    return clonx_compile_to_file(&sweep->model, &sweep->options, sweep->output);
}

static clonx_diagnostic *describe(struct sweep *sweep)
{
    char *json = NULL;
    clonx_diagnostic *failure = clonx_source_describe(&sweep->model, &json);
    if (!failure)
        clonx_compiler_free(json);
    return failure;
}

static clonx_diagnostic *refuse(struct sweep *sweep)
{
    clonx_compile_options options = sweep->options;
    options.outputs = (const char *[]){"no such tensor"};
    options.outputs_count = 1;
    clonx_diagnostic *failure = clonx_compile_to_file(&sweep->model, &options, sweep->output);
    if (failure->code != CLONX_REFUSED)
        return failure;
    clonx_compiler_free(failure);
    return NULL;
}

static clonx_diagnostic *supply(struct sweep *sweep)
{
    clonx_supplier *supplier = NULL;
    clonx_diagnostic *failure = clonx_supplier_open(&sweep->model, &sweep->options, &supplier);
    if (failure)
        return failure;
    clonx_supply *made =
        supplier->supply(supplier, &(clonx_request){.size = sizeof(clonx_request)});
    sweep->supply_code = made ? made->code : CLONX_NO_MEMORY;
    if (made)
        made->release(made);
    clonx_supplier_close(supplier);
    return NULL;
}

static int32_t on_progress(void *context, const clonx_progress *progress)
{
    struct sweep *sweep = context;
    (void)progress;
    return fails(&sweep->reports);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        (void)closedir(folder);
    return count;
}

static int count_files(const struct sweep *sweep)
{
    return count_entries("/proc/self/fd") + count_entries(sweep->folder);
}

static void fail_each(struct sweep *sweep, const char *name, operation call, struct faults *faults,
                      int64_t code)
{
    const int files = count_files(sweep);
    for (int n = 1;; n++) {
        allocations = (struct faults){0};
        *faults = (struct faults){.first_failure = n, .last_failure = n};
        sweep->supply_code = 0;
        clonx_diagnostic *failure = call(sweep);
        const int64_t outcome = failure ? failure->code : sweep->supply_code;
        const bool was_struck = faults->injected > 0;
        /* The compiler does without a thread that it cannot have. */
        if (outcome != (faults->injected > faults->refused_threads ? code : 0)) {
            printf("%s %d: %s\n", name, n, failure ? failure->message : "no error");
            sweep->complaints++;
        }
        clonx_compiler_free(failure);
        if (allocations.held != 0 || count_files(sweep) != files) {
            printf("%s %d: a leak\n", name, n);
            sweep->complaints++;
        }
        if (!was_struck) {
            *faults = (struct faults){0};
            printf("%s: failed each of %d\n", name, n - 1);
            return;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 4 || !setlocale(LC_ALL, ""))
        return 2;
    /* cJSON is a shared library, whose own calls the linker does not wrap. */
    cJSON_InitHooks(&(cJSON_Hooks){malloc, free});
    struct sweep sweep = {
        .model = {.size = sizeof sweep.model, .path = argv[1]},
        .options = {.size = sizeof sweep.options,
                    .target = (const char *[]){"portable"},
                    .target_count = 1,
                    .tuning = argv[2],
                    .on_progress = on_progress,
                    .context = &sweep},
        .folder = argv[3],
    };
    (void)snprintf(sweep.output, sizeof sweep.output, "%s/model.clonx", sweep.folder);
    clonx_compiler_free(to_file(&sweep));
    fail_each(&sweep, "describe", describe, &allocations, CLONX_NO_MEMORY);
    fail_each(&sweep, "refuse", refuse, &allocations, CLONX_NO_MEMORY);
    fail_each(&sweep, "compile", to_file, &allocations, CLONX_NO_MEMORY);
    fail_each(&sweep, "compile in memory", to_memory, &allocations, CLONX_NO_MEMORY);
    fail_each(&sweep, "supply", supply, &allocations, CLONX_NO_MEMORY);
    fail_each(&sweep, "cancel", to_file, &sweep.reports, CLONX_CANCELLED);
    printf("a half is %.1f\n", 0.5);
    return sweep.complaints > 0;
}
