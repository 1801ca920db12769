/* The functions of clonx_compiler.h, but for those of suppliers. */
#include "compiler/call.h"

#include <stdlib.h>
#include <string.h>

struct job {
    const clonx_source *model;
    const clonx_compile_options *options;
    bool has_place;   /* for the result */
    const char *path; /* of the bundle */
    void *result;
    uint64_t result_bytes;
};

static bool start_job(struct compilation *c, void *context)
{
    const struct job *job = context;
    return compilation_start(c, job->model, job->options) &&
           (job->has_place || compilation_refuse_null(c));
}

static clonx_diagnostic *perform_job(struct job *job, call_step *work)
{
    clonx_diagnostic *failure = perform_call(start_job, work, job);
    if (failure) {
        free(job->result);
        *job = (struct job){0};
    }
    return failure;
}

static void export_result(struct compilation *c, struct job *job, struct pieces pieces)
{
    job->result_bytes = pieces_size(pieces);
    job->result = malloc(pieces_size(pieces));
    if (!job->result)
        arena_exhausted(c->arena);
    pieces_copy(c->arena, pieces, job->result);
}

static bool compile_to_memory(struct compilation *c, void *job)
{
    struct pieces bundle;
    if (!compilation_run(c, &bundle))
        return false;
    export_result(c, job, bundle);
    return true;
}

static bool compile_to_file(struct compilation *c, void *context)
{
    const struct job *job = context;
    struct pieces bundle;
    return compilation_may_write(c, job->path) && compilation_run(c, &bundle) &&
           file_write_pieces(c->arena, job->path, bundle, c->err);
}

static bool describe(struct compilation *c, void *job)
{
    const char *json = NULL;
    if (!frontend_describe(c->arena, &c->model, &json, c->err))
        return compilation_fail(c);
    export_result(c, job,
                  (struct pieces){&(struct bytes){(const uint8_t *)json, strlen(json) + 1}, 1, 1});
    return true;
}

clonx_diagnostic *clonx_compile(const clonx_source *model, const clonx_compile_options *options,
                                void **bundle, uint64_t *bytes)
{
    struct job job = {model, options, .has_place = bundle && bytes};
    clonx_diagnostic *failure = perform_job(&job, compile_to_memory);
    if (bundle && bytes) {
        *bundle = job.result;
        *bytes = job.result_bytes;
    }
    return failure;
}

clonx_diagnostic *clonx_compile_to_file(const clonx_source *model,
                                        const clonx_compile_options *options, const char *path)
{
    return perform_job(&(struct job){model, options, path != NULL, .path = path}, compile_to_file);
}

clonx_diagnostic *clonx_source_describe(const clonx_source *model, char **json)
{
    struct job job = {model, .has_place = json != NULL};
    clonx_diagnostic *failure = perform_job(&job, describe);
    if (json)
        *json = job.result;
    return failure;
}

int32_t clonx_compiler_version(void)
{
    return CLONX_VERSION;
}
