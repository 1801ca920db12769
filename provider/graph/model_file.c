#include "provider/graph/model_file.h"

#include "base/os/memory.h"
#include "provider/graph/wire.h"
#include "provider/support/files.h"

enum {
    MOST_DEPTH = 100
};

enum message {
    MODEL,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    ELEMENTS
};

/* The fields that lead from a model to its tensors' elements. */
static const struct {
    enum message outer;
    int field;
    enum message inner;
} ways[] = {
    {MODEL, MODEL_GRAPH, GRAPH},         {GRAPH, GRAPH_INITIALIZER, TENSOR},
    {GRAPH, GRAPH_NODE, NODE},           {NODE, NODE_ATTRIBUTE, ATTRIBUTE},
    {ATTRIBUTE, ATTRIBUTE_GRAPH, GRAPH}, {ATTRIBUTE, ATTRIBUTE_TENSOR, TENSOR},
    {TENSOR, TENSOR_RAW_DATA, ELEMENTS}, {TENSOR, TENSOR_FLOAT_DATA, ELEMENTS},
};

struct elements {
    struct elements *next;
    struct wire_bytes bytes;
};

struct model_file {
    os_file descriptor;
    struct os_status status;
    struct wire_bytes contents;
    struct elements *tensors;
};

static void list_tensors(const struct scope *s, struct model_file *file, enum message kind,
                         struct wire_bytes message, int depth)
{
    if (kind == ELEMENTS) {
        const struct elements found = {file->tensors, message};
        if (message.size > MOST_INLINE_BYTES)
            file->tensors = scope_copy(s, &found, sizeof found);
        return;
    }
    struct wire_bytes inner;
    for (int field; depth < MOST_DEPTH && (field = wire_next(&message, &inner)) != 0;)
        for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
            if (ways[i].outer == kind && ways[i].field == field)
                list_tensors(s, file, ways[i].inner, inner, depth + 1);
}

static void close_descriptor(const OrtApi *api, void *file)
{
    (void)api;
    os_close(((struct model_file *)file)->descriptor);
}

const struct model_file *model_file_open(const struct scope *s, const char *path)
{
    struct model_file *file = NEW(s, struct model_file, 1);
    file->descriptor = os_open(path, OS_READ_NOW);
    if (file->descriptor == OS_NO_FILE)
        return NULL;
    scope_defer(s, close_descriptor, file);
    if (!os_file_status(file->descriptor, &file->status))
        return NULL;
    file->contents.size = (size_t)file->status.size;
    file->contents.data =
        keep_mapped(s, os_hold(file->descriptor, file->contents.size), file->contents.size);
    if (!file->contents.data)
        return NULL;
    list_tensors(s, file, MODEL, file->contents, 0);
    return file;
}

const void *model_file_find(const struct model_file *file, const void *data, size_t bytes)
{
    for (const struct elements *each = file->tensors; each; each = each->next)
        if (each->bytes.size == bytes && memcmp(each->bytes.data, data, bytes) == 0)
            return each->bytes.data;
    return NULL;
}

bool model_file_has_changed(const struct model_file *file)
{
    struct os_status now;
    return !os_file_status(file->descriptor, &now) || !is_unchanged(&file->status, &now);
}

void model_file_evict(const struct model_file *file)
{
    os_evict(file->contents.data, file->contents.size);
}
