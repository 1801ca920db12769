#include "provider/piece/stand_in.h"

#include "provider/support/files.h"

DEFINE_RELEASE(release_env, Env)
DEFINE_RELEASE(release_options, SessionOptions)
DEFINE_RELEASE(release_session, Session)
DEFINE_RELEASE(release_memory_info, MemoryInfo)
DEFINE_RELEASE(release_value, Value)

static void give_weights(const struct scope *s, OrtSessionOptions *options,
                         const struct weights *weights)
{
    size_t count = 0;
    const clonx_data_file *files = weights_in_memory(s, weights, &count);
    for (size_t i = 0; i < count; i++) {
        const ORTCHAR_T *location = path_for_ort(s, files[i].location);
        must(s, s->api->AddExternalInitializersFromFilesInMemory(options, &location,
                                                                 (char *[]){(char *)files[i].data},
                                                                 &(size_t){files[i].bytes}, 1));
    }
}

OrtSession *stand_in_create(const struct scope *s, struct pool *pool, const struct source *source)
{
    const struct scope lasting = scope_into(s, pool);
    struct shape *shapes = NEW(s, struct shape, source->input_count);
    for (size_t i = 0; i < source->input_count; i++)
        shapes[i].rank = UNKNOWN_RANK;
    const clonx_source model = assemble_source(s, source, shapes);

    OrtEnv *env = NULL; /* a process has only one, so this is the application's */
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    must(s, s->api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "clonx", &env));
    scope_defer(&lasting, release_env, env);
    must(s, s->api->CreateSessionOptions(&options));
    scope_defer(s, release_options, options);
    give_weights(s, options, &source->weights);
    must(s, s->api->CreateSessionFromArray(env, model.data, model.bytes, options, &session));
    scope_defer(&lasting, release_session, session);
    return session;
}

OrtValue **stand_in_run(const struct scope *s, OrtSession *session, const struct source *source,
                        const clonx_tensor *inputs)
{
    OrtMemoryInfo *host = NULL;
    must(s, s->api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host));
    scope_defer(s, release_memory_info, host);
    OrtValue **values = NEW(s, OrtValue *, source->input_count);
    for (size_t i = 0; i < source->input_count; i++) {
        must(s, s->api->CreateTensorWithDataAsOrtValue(
                    host, (void *)inputs[i].host, inputs[i].bytes, inputs[i].dims,
                    (size_t)inputs[i].rank, source->inputs[i].element, &values[i]));
        scope_defer(s, release_value, values[i]);
    }
    OrtValue **outputs = NEW(s, OrtValue *, source->output_count);
    must(s, s->api->Run(session, NULL, list_port_names(s, source->inputs, source->input_count),
                        (const OrtValue **)values, source->input_count,
                        list_port_names(s, source->outputs, source->output_count),
                        source->output_count, outputs));
    for (size_t i = 0; i < source->output_count; i++)
        scope_defer(s, release_value, outputs[i]);
    return outputs;
}
