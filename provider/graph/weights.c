#include "provider/graph/weights.h"

#include "base/os/memory.h"
#include "provider/support/files.h"

#include <inttypes.h>

enum {
    DATA_IS_EXTERNAL = 1
};

struct loose_weight {
    struct loose_weight *next;
    struct value *value; /* until it is detached */
    clonx_data_file contents;
};

struct external_file {
    struct external_file *next;
    const char *location;
    const char *path;
    struct os_status status;
};

struct weights weights_start(const struct scope *s, struct pool *pool, const OrtGraph *g)
{
    const struct scope lasting = scope_into(s, pool);
    const char *path = model_path_of(s, g);
    return (struct weights){pool, .model_path = path ? absolute_path(&lasting, path) : NULL};
}

static void put_layout(struct wire *w, ONNXTensorElementDataType element, struct shape shape)
{
    if (!ort_element_codes(element).onnx)
        scope_fail(w->scope, ort_error(w->scope->ort, ORT_NOT_IMPLEMENTED,
                                       "it has a constant of element type %d", element));
    wire_integer(w, TENSOR_TYPE, ort_element_codes(element).onnx);
    for (int32_t axis = 0; axis < shape.rank; axis++)
        wire_integer(w, TENSOR_DIMS, shape.dims[axis]);
}

static clonx_data_file put_layout_of(struct wire *w, const OrtValue *tensor)
{
    const struct scope *s = w->scope;
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    const struct shape shape = read_tensor_shape(s, tensor, &element);
    const void *data = NULL;
    size_t bytes = 0;
    put_layout(w, element, shape);
    must(s, s->api->GetTensorData(tensor, &data));
    must(s, s->api->GetTensorSizeInBytes(tensor, &bytes));
    return (clonx_data_file){.data = data, .bytes = bytes};
}

static void put_entry(struct wire *w, const char *key, const char *value)
{
    const size_t entry = wire_open(w, TENSOR_EXTERNAL_DATA);
    wire_text(w, ENTRY_KEY, key);
    wire_text(w, ENTRY_VALUE, value);
    wire_close(w, entry);
}

static void put_location(struct wire *w, const char *location, int64_t offset)
{
    wire_integer(w, TENSOR_DATA_LOCATION, DATA_IS_EXTERNAL);
    put_entry(w, "location", location);
    put_entry(w, "offset", scope_printf(w->scope, "%" PRId64, offset));
}

void put_inline_tensor(struct wire *w, int field, const OrtValue *tensor)
{
    const size_t opened = wire_open(w, field);
    const clonx_data_file contents = put_layout_of(w, tensor);
    wire_bytes(w, TENSOR_RAW_DATA, contents.data, contents.bytes);
    wire_close(w, opened);
}

/* False if there is no such file beside the model. */
static bool note_file(const struct scope *s, struct weights *weights, const char *location)
{
    const struct scope lasting = scope_into(s, weights->pool);
    for (const struct external_file *known = weights->files; known; known = known->next)
        if (strcmp(known->location, location) == 0)
            return true;
    struct external_file file = {weights->files,
                                 scope_printf(&lasting, "%s", location),
                                 path_beside(&lasting, weights->model_path, location),
                                 {0}};
    if (!file.path || !os_path_status(file.path, &file.status))
        return false;
    weights->files = scope_copy(&lasting, &file, sizeof file);
    return true;
}

DEFINE_RELEASE(release_external_info, ExternalInitializerInfo)

static bool put_external(struct wire *w, struct weights *weights, const struct value *value)
{
    const struct scope *s = w->scope;
    OrtExternalInitializerInfo *info = NULL;
    if (weights->model_path && value->shape.rank > 0)
        must(s, s->api->ValueInfo_GetExternalInitializerInfo(value->info, &info));
    if (!info)
        return false;
    scope_defer(s, release_external_info, info);
    const char *location = path_from_ort(s, s->api->ExternalInitializerInfo_GetFilePath(info));
    if (!note_file(s, weights, location))
        return false;
    put_layout(w, value->element, value->shape);
    put_location(w, location, s->api->ExternalInitializerInfo_GetFileOffset(info));
    return true;
}

static void put_loose(struct wire *w, struct weights *weights, struct value *value)
{
    const struct scope *s = w->scope;
    const struct scope lasting = scope_into(s, weights->pool);
    const OrtValue *tensor = NULL;
    must(s, s->api->ValueInfo_GetInitializerValue(value->info, &tensor));
    struct loose_weight weight = {weights->loose, value, put_layout_of(w, tensor)};
    if (weight.contents.bytes <= MOST_INLINE_BYTES) {
        wire_bytes(w, TENSOR_RAW_DATA, weight.contents.data, weight.contents.bytes);
        return;
    }
    /* No file of the model's can have such a location. */
    weight.contents.location = scope_printf(&lasting, "/%zu", weights->loose_count++);
    weights->loose = scope_copy(&lasting, &weight, sizeof weight);
    put_location(w, weight.contents.location, 0);
}

void put_initializer(struct wire *w, struct weights *weights, struct value *value)
{
    const size_t opened = wire_open(w, GRAPH_INITIALIZER);
    wire_text(w, TENSOR_NAME, value->name);
    if (!put_external(w, weights, value))
        put_loose(w, weights, value);
    wire_close(w, opened);
}

/* An earlier attempt at dividing the graph may have stored some already. */
void weights_detach(const struct scope *s, struct weights *weights, struct store *store,
                    bool copies)
{
    clonx_data_file **fresh = NEW(s, clonx_data_file *, weights->loose_count);
    size_t count = 0;
    for (struct loose_weight *w = weights->loose; w; w = w->next) {
        if (w->value->stored && !copies)
            w->contents.data = w->value->stored;
        else
            fresh[count++] = &w->contents;
    }
    store_add(s, store, copies ? NULL : weights->model_path, fresh, count);
    weights->model_file = copies ? NULL : store->model_file;
    for (struct loose_weight *w = weights->loose; w; w = w->next) {
        w->value->stored = w->contents.data;
        w->value = NULL;
    }
}

/* The path of a file that has changed, or NULL. */
static const char *find_change(const struct weights *weights)
{
    struct os_status now;
    for (const struct external_file *file = weights->files; file; file = file->next)
        if (!os_path_status(file->path, &now) || !is_unchanged(&file->status, &now))
            return file->path;
    const bool has_changed = weights->model_file && model_file_has_changed(weights->model_file);
    return has_changed ? weights->model_path : NULL;
}

void weights_lend(const struct scope *s, const struct weights *weights, clonx_source *model)
{
    const char *changed = find_change(weights);
    if (changed)
        scope_fail(s, ort_error(s->ort, ORT_FAIL,
                                "this run needs the model compiled again, but %s has changed since "
                                "the session was made; make a new session",
                                changed));
    clonx_data_file *files = NEW(s, clonx_data_file, weights->loose_count);
    for (const struct loose_weight *w = weights->loose; w; w = w->next)
        files[model->data_file_count++] = w->contents;
    model->data_files = files;
    model->path = weights->files || weights->model_file ? weights->model_path : NULL;
}

const clonx_data_file *weights_in_memory(const struct scope *s, const struct weights *weights,
                                         size_t *count)
{
    *count = weights->loose_count;
    for (const struct external_file *file = weights->files; file; file = file->next)
        ++*count;
    clonx_data_file *files = NEW(s, clonx_data_file, *count);
    clonx_data_file *next = files;
    for (const struct loose_weight *w = weights->loose; w; w = w->next)
        *next++ = w->contents;
    for (const struct external_file *file = weights->files; file; file = file->next) {
        const size_t bytes = (size_t)file->status.size;
        const os_file opened = os_open(file->path, OS_READ);
        const void *data = opened != OS_NO_FILE ? os_map(opened, bytes, 0) : NULL;
        os_close(opened);
        if (!keep_mapped(s, data, bytes))
            scope_fail(s, ort_error(s->ort, ORT_FAIL, "cannot read %s", file->path));
        *next++ = (clonx_data_file){file->location, data, bytes};
    }
    return files;
}
