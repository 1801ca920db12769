#include "provider/session/options.h"

#include "base/os/environment.h"
#include "provider/graph/source.h"
#include "provider/support/command.h"
#include "provider/support/files.h"

#define PREFIX "ep.openclexecutionprovider."

DEFINE_RELEASE(release_pairs, KeyValuePairs)

/* NULL if it is missing or empty. */
static const char *find(const struct scope *s, const OrtKeyValuePairs *pairs, const char *key)
{
    const char *value = s->api->GetKeyValue(pairs, key);
    return value && *value ? scope_printf(s, "%s", value) : NULL;
}

static bool is_on(const struct scope *s, const OrtKeyValuePairs *pairs, const char *key)
{
    const char *value = s->api->GetKeyValue(pairs, key);
    return value && strcmp(value, "1") == 0;
}

/* Only a warning, since applications pass the same options to whichever provider they are given. */
static void warn_of_unknown(const struct scope *s, const OrtKeyValuePairs *pairs)
{
    const char *const *keys = NULL;
    const char *const *values = NULL;
    size_t count = 0;
    s->api->GetKeyValuePairs(pairs, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], PREFIX, strlen(PREFIX)) != 0)
            continue;
        const char *name = keys[i] + strlen(PREFIX);
        if (strcmp(name, "device") != 0 && strcmp(name, "precision") != 0 &&
            strcmp(name, "tuning") != 0)
            ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING,
                    "the option '%s' is ignored; the options are device, precision and tuning",
                    name);
    }
}

/* ONNX Runtime would only log a failure that came later, and run the model on the CPU. */
static void check_with_compiler(const struct scope *s, const struct settings *settings)
{
    const clonx_source nothing = export_nothing(s);
    const clonx_compile_options options = {sizeof options, .precision = settings->precision,
                                           .tuning = settings->tuning};
    clonx_supplier *supplier = NULL;
    clonx_diagnostic *failure = clonx_supplier_open(&nothing, &options, &supplier);
    clonx_supplier_close(supplier);
    must(s, ort_compiler_error(s->ort, failure));
}

void read_options(const struct scope *s, struct pool *pool, const OrtSessionOptions *options,
                  struct devices *devices, const char *selector, struct settings *settings)
{
    const struct scope lasting = scope_into(s, pool);
    OrtKeyValuePairs *pairs = NULL;
    must(s, s->api->GetSessionOptionsConfigEntries(options, &pairs));
    scope_defer(s, release_pairs, pairs);
    warn_of_unknown(s, pairs);

    const char *device = find(s, pairs, PREFIX "device");
    must(s, devices_get(devices, device ? device : selector, &settings->device));
    settings->opening =
        (clonx_model_options){sizeof settings->opening, .command = find_command(&lasting)};
    char usual_precision[64];
    settings->precision = find(&lasting, pairs, PREFIX "precision");
    if (!settings->precision &&
        os_environment("CLONX_PRECISION", usual_precision, sizeof usual_precision))
        settings->precision = scope_printf(&lasting, "%s", usual_precision);
    const char *tuning = find(s, pairs, PREFIX "tuning");
    settings->tuning = tuning ? absolute_path(&lasting, tuning) : NULL;
    settings->writes_context = is_on(s, pairs, "ep.context_enable");
    settings->embeds_context = is_on(s, pairs, "ep.context_embed_mode");
    settings->context_path = find(&lasting, pairs, "ep.context_file_path");
    if (settings->precision || settings->tuning)
        check_with_compiler(s, settings);
}
