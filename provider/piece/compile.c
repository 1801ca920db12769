#include "provider/piece/compile.h"

/* The compiler may need 2 MiB, and the threads of Java, for one, have less. */
enum {
    STACK_BYTES = 8 << 20
};

struct job {
    const clonx_source *model;
    clonx_compile_options options;
    struct bundle *bundle;
    clonx_diagnostic *failure;
};

static void log_notice(void *ort, const clonx_diagnostic *notice)
{
    ort_log(ort, ORT_LOGGING_LEVEL_WARNING, "%s", notice->message);
}

static void *do_job(void *context)
{
    struct job *job = context;
    job->failure =
        clonx_compile(job->model, &job->options, &job->bundle->data, &job->bundle->bytes);
    return NULL;
}

static bool do_on_large_stack(struct job *job)
{
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    const bool has_started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                             pthread_create(&thread, &attributes, do_job, job) == 0;
    pthread_attr_destroy(&attributes);
    return has_started && pthread_join(thread, NULL) == 0;
}

clonx_diagnostic *compile_model(const struct settings *settings, const clonx_source *model,
                                const struct recipe *recipe, struct bundle *bundle)
{
    struct job job = {
        .model = model,
        .options = {.size = sizeof job.options,
                    .precision = settings->precision,
                    .tuning = settings->tuning,
                    .remedy = recipe->remedies,
                    .remedy_count = recipe->remedy_count,
                    .target = &settings->device->targets[recipe->target],
                    .target_count = settings->writes_context ? 0 : 1,
                    .on_notice = log_notice,
                    .context = (void *)settings->ort},
        .bundle = bundle,
    };
    if (!do_on_large_stack(&job))
        do_job(&job);
    return job.failure;
}
