#include "provider/piece/compile.h"

#include "provider/support/progress.h"

/* The compiler may need 2 MiB, and the threads of Java, for one, have less. */
enum {
    STACK_BYTES = 8 << 20
};

struct job {
    const struct settings *settings;
    clonx_source source;
    clonx_compile_options options;
    bool is_open;  /* so any further compiling is for a plan that failed in a run */
    bool has_told; /* of that */

    struct bundle bundle;
    clonx_supplier *supplier;
    clonx_model *model;
    clonx_diagnostic *failure;
    clonx_error *error;
    char *node; /* that the error is about */
};

static void release_job(const OrtApi *api, void *resource)
{
    (void)api;
    struct job *job = resource;
    clonx_compiler_free(job->bundle.data);
    clonx_supplier_close(job->supplier);
    clonx_compiler_free(job->failure);
    clonx_error_free(job->error);
    free(job->node);
}

static void on_notice(void *context, const clonx_diagnostic *notice)
{
    struct job *job = context;
    if (job->is_open || notice->code == CLONX_NOTICE)
        ort_log(job->settings->ort, ORT_LOGGING_LEVEL_WARNING, "%s", notice->message);
    else if (notice->node && !job->node)
        job->node = strdup(notice->node);
}

static int32_t on_progress(void *context, const clonx_progress *progress)
{
    struct job *job = context;
    if (job->is_open && progress->stage == CLONX_WRITING && !job->has_told) {
        ort_log(job->settings->ort, ORT_LOGGING_LEVEL_WARNING,
                "loading the model again, as a run needs another of its forms, or the device's "
                "best plan failed in a run");
        job->has_told = true;
    }
    return 0;
}

struct job *job_create(const struct scope *s, const struct settings *settings,
                       const clonx_source *source, struct recipe recipe)
{
    struct job *job = NEW(s, struct job, 1);
    scope_defer(s, release_job, job);
    job->settings = settings;
    job->source = *source;
    job->options = (clonx_compile_options){.size = sizeof job->options,
                                           .precision = settings->precision,
                                           .tuning = settings->tuning,
                                           .remedy = recipe.remedies,
                                           .remedy_count = recipe.remedy_count,
                                           .on_notice = on_notice,
                                           .on_progress = on_progress,
                                           .context = job};
    return job;
}

static void do_on_large_stack(void *(*work)(void *), struct job *job, const char *doing)
{
    struct progress *progress = progress_begin(doing);
    pthread_attr_t attributes;
    pthread_t thread;
    bool has_started = false;
    if (pthread_attr_init(&attributes) == 0) {
        has_started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                      pthread_create(&thread, &attributes, work, job) == 0;
        pthread_attr_destroy(&attributes);
    }
    if (has_started)
        pthread_join(thread, NULL);
    else
        work(job);
    progress_end(progress);
}

static void *compile_for_all(void *context)
{
    struct job *job = context;
    job->failure =
        clonx_compile(&job->source, &job->options, &job->bundle.data, &job->bundle.bytes);
    return NULL;
}

/* The supplier outlasts the model. */
static clonx_model_options supplied_options(const struct job *job)
{
    clonx_model_options options = job->settings->opening;
    options.flags |= CLONX_BORROW_BUNDLE;
    return options;
}

static void *compile_for_device(void *context)
{
    struct job *job = context;
    const clonx_model_options options = supplied_options(job);
    job->failure = clonx_supplier_open(&job->source, &job->options, &job->supplier);
    if (!job->failure)
        job->error = clonx_prefetch(job->settings->device->handle, job->supplier, &options);
    return NULL;
}

static void *open_bundle(void *context)
{
    struct job *job = context;
    job->error = clonx_model_open_memory(job->settings->device->handle, job->bundle.data,
                                         job->bundle.bytes, &job->settings->opening, &job->model);
    clonx_compiler_free(job->bundle.data);
    job->bundle = (struct bundle){0};
    return NULL;
}

static void *open_supplied(void *context)
{
    struct job *job = context;
    const clonx_model_options options = supplied_options(job);
    if (!job->supplier)
        job->failure = clonx_supplier_open(&job->source, &job->options, &job->supplier);
    if (!job->failure)
        job->error = clonx_model_open_supplied(job->settings->device->handle, job->supplier,
                                               &options, &job->model);
    return NULL;
}

static void must_succeed(const struct scope *s, struct job *job)
{
    OrtStatus *status = job->failure ? ort_compiler_error(s->ort, job->failure)
                                     : ort_runtime_error(s->ort, job->error);
    job->failure = NULL;
    job->error = NULL;
    must(s, status);
}

static bool is_refusal(int64_t code)
{
    return code == CLONX_REFUSED || code == CLONX_UNSUPPORTED || code == CLONX_NEEDS_OPTION;
}

struct refusal job_try(const struct scope *s, struct job *job)
{
    do_on_large_stack(job->settings->writes_context ? compile_for_all : compile_for_device, job,
                      "compiling the model");
    if (job->failure && is_refusal(job->failure->code))
        return (struct refusal){job->failure->message, job->failure->node};
    if (is_refusal(clonx_error_code(job->error)))
        return (struct refusal){clonx_error_message(job->error), job->node};
    must_succeed(s, job);
    return (struct refusal){0};
}

struct bundle job_bundle(const struct job *job)
{
    return job->bundle;
}

static void log_plans(const struct scope *s, void *context)
{
    char *text = NULL;
    must(s, ort_runtime_error(s->ort, clonx_model_describe(context, &text)));
    const cJSON *about = scope_json(s, text, clonx_free);
    const cJSON *plan = NULL;
    cJSON_ArrayForEach (plan, cJSON_GetObjectItemCaseSensitive(about, "rejected_plans"))
        if (json_is_true(plan, "failed"))
            ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING, "using plan %s, as %s failed: %s",
                    json_string_at(about, "plan"), json_string_at(plan, "plan"),
                    json_string_at(plan, "reason"));
    const cJSON *replaced = cJSON_GetObjectItemCaseSensitive(about, "replaced_kernels");
    if (cJSON_GetArraySize(replaced) > 0)
        ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING, "using a smaller form of %d of the kernels: %s",
                cJSON_GetArraySize(replaced), json_string_at(replaced->child, "reason"));
    ort_log(s->ort, ORT_LOGGING_LEVEL_INFO, "opened the plan '%s', %s%s",
            json_string_at(about, "plan"), json_string_at(about, "precision"),
            json_is_true(about, "tuned") ? ", tuned" : "");
}

clonx_model *job_open(const struct scope *s, struct job *job)
{
    do_on_large_stack(job->bundle.data ? open_bundle : open_supplied, job, "building the kernels");
    must_succeed(s, job);
    job->is_open = true;
    store_evict(job->settings->store);
    s->api->ReleaseStatus(scope_run(s->ort, log_plans, job->model));
    return job->model;
}
