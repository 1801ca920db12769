#include "provider/piece/context.h"

#include "base/os/paths.h"
#include "provider/support/files.h"
#include "provider/support/progress.h"

#include <limits.h>

#define DOMAIN "com.microsoft"
#define OP_TYPE "EPContext"

enum {
    ATTRIBUTE_COUNT = 4
};

bool is_our_context(const struct scope *s, const struct node *node)
{
    if (strcmp(node->op_type, OP_TYPE) != 0 || strcmp(node->domain, DOMAIN) != 0)
        return false;
    size_t bytes = 0;
    const char *source = find_attribute(s, node, "source", ORT_OP_ATTR_STRING, &bytes);
    return source && strcmp(source, PROVIDER_NAME) == 0;
}

static const char *find_bundle(const struct scope *s, const struct settings *settings,
                               const OrtGraph *g, const char *location)
{
    const char *model = model_path_of(s, g) ? model_path_of(s, g) : settings->context_path;
    if (!model)
        scope_fail(s, ort_error(s->ort, ORT_INVALID_GRAPH,
                                "the model is in memory and its bundle '%s' in a file; give the "
                                "model's path as the session's option ep.context_file_path",
                                location));
    const char *path = path_beside(s, model, location);
    if (!path)
        scope_fail(s, ort_error(s->ort, ORT_INVALID_GRAPH,
                                "the bundle '%s' lies outside the model's folder; keep it beside "
                                "the model",
                                location));
    return absolute_path(s, path);
}

void read_context(const struct scope *s, struct piece *piece, const struct node *node,
                  const OrtGraph *g)
{
    clonx_device *device = piece->settings->device->handle;
    const clonx_model_options *options = &piece->settings->opening;
    clonx_model **model = piece_adopt(s, piece);
    size_t bytes = 0;
    const int64_t *embeds = find_attribute(s, node, "embed_mode", ORT_OP_ATTR_INT, &bytes);
    const char *contents = find_attribute(s, node, "ep_cache_context", ORT_OP_ATTR_STRING, &bytes);
    if (!contents)
        scope_fail(s, ort_error(s->ort, ORT_INVALID_GRAPH, "node '%s' has no bundle", node->name));
    const char *path = !embeds || *embeds ? NULL : find_bundle(s, piece->settings, g, contents);
    struct progress *progress = progress_begin("building the kernels");
    clonx_error *error = path ? clonx_model_open(device, path, options, model)
                              : clonx_model_open_memory(device, contents, bytes, options, model);
    progress_end(progress);
    must(s, ort_runtime_error(s->ort, error));
    if ((size_t)clonx_model_count(*model, CLONX_INPUT) != node->input_count ||
        (size_t)clonx_model_count(*model, CLONX_OUTPUT) != node->output_count)
        scope_fail(s, ort_error(s->ort, ORT_INVALID_GRAPH,
                                "node '%s' and its bundle differ in their inputs or outputs; "
                                "compile the model again",
                                node->name));
}

/* Where ONNX Runtime saves the model, less ".onnx"; NULL if it saves it to memory. */
static const char *output_stem(const struct scope *s, const struct settings *settings,
                               const OrtGraph *g)
{
    const char *path = settings->context_path ? settings->context_path : model_path_of(s, g);
    if (!path)
        return NULL;
    const char *dot = strrchr(os_base_name(path), '.');
    return scope_printf(s, "%.*s%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path,
                        settings->context_path ? "" : "_ctx");
}

/* Those that a node has taken over are NULL. */
static void release_attributes(const OrtApi *api, void *attributes)
{
    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
        api->ReleaseOpAttr(((OrtOpAttr **)attributes)[i]);
}

static OrtOpAttr *text_attribute(const struct scope *s, const char *name, const void *data,
                                 size_t bytes)
{
    OrtOpAttr *attribute = NULL;
    if (bytes > INT_MAX)
        scope_fail(s, ort_error(s->ort, ORT_INVALID_ARGUMENT,
                                "a bundle of %zu bytes is too large to embed; save the model to a "
                                "file, with ep.context_embed_mode set to 0",
                                bytes));
    must(s, s->api->CreateOpAttr(name, data, (int)bytes, ORT_OP_ATTR_STRING, &attribute));
    return attribute;
}

OrtNode *write_context(const struct scope *s, const struct piece *piece, const char *name,
                       const OrtGraph *g, size_t number)
{
    const struct source *source = &piece->source;
    const char *stem = output_stem(s, piece->settings, g);
    const int64_t embeds = piece->settings->embeds_context || !stem;
    struct bundle contents = job_bundle(piece->trial);
    if (!embeds) {
        const char *path = scope_printf(s, "%s_%zu.clonx", stem, number);
        write_file(s, path, contents.data, contents.bytes);
        contents = (struct bundle){(char *)os_base_name(path), strlen(os_base_name(path))};
    }
    OrtOpAttr **attributes = NEW(s, OrtOpAttr *, ATTRIBUTE_COUNT);
    scope_defer(s, release_attributes, attributes);
    attributes[0] = text_attribute(s, "ep_cache_context", contents.data, contents.bytes);
    attributes[1] = text_attribute(s, "source", PROVIDER_NAME, strlen(PROVIDER_NAME));
    attributes[2] = text_attribute(s, "partition_name", name, strlen(name));
    must(s, s->api->CreateOpAttr("embed_mode", &embeds, 1, ORT_OP_ATTR_INT, &attributes[3]));
    OrtNode *node = NULL;
    must(s, s->api->GetModelEditorApi()->CreateNode(
                OP_TYPE, DOMAIN, name, list_port_names(s, source->inputs, source->input_count),
                source->input_count, list_port_names(s, source->outputs, source->output_count),
                source->output_count, attributes, ATTRIBUTE_COUNT, &node));
    return node;
}
