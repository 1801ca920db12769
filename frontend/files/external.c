/* Tensor data in files beside the model. A model must not be able to read any other file. */
#include "base/files.h"
#include "base/os/paths.h"
#include "frontend/files/file_kind.h"
#include "frontend/files/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_MAPPED_BYTES = 1 << 20 /* a process can have only so many mappings */
};

static const char *find_entry(const Onnx__TensorProto *proto, const char *key)
{
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(text_or_empty(proto->external_data[i]->key), key) == 0)
            return text_or_empty(proto->external_data[i]->value);
    return NULL;
}

/* Leaves `number` alone if there is no such entry. */
static bool read_number(const Onnx__TensorProto *proto, const char *key, int64_t *number,
                        struct error *err)
{
    const char *text = find_entry(proto, key);
    if (!text)
        return true;
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits] != '\0')
        return error_set(err, "its %s '%.40s' is not a number of bytes", key, text);
    *number = strtoll(text, NULL, 10);
    return true;
}

static bool lies_under(const char *resolved, const char *folder)
{
    char root[OS_PATH_BYTES];
    if (!os_real_path(folder, root))
        return false;
    const size_t length = strlen(root);
    return strncmp(resolved, root, length) == 0 &&
           (root[length - 1] == '/' || resolved[length] == '/');
}

/* In a Hugging Face cache, the model and its data are both links into one folder of blobs, so the
 * folder that the model really lies in counts too. */
static bool is_beside_model(struct arena *arena, const char *resolved, const char *path)
{
    char model[OS_PATH_BYTES];
    return lies_under(resolved, folder_of(arena, path)) ||
           (os_real_path(path, model) && lies_under(resolved, folder_of(arena, model)));
}

static bool resolve(struct arena *arena, const char *path, const char *location, char *resolved,
                    struct error *err)
{
    const bool relative = os_stays_in_folder(location);
    if (relative && !os_real_path(path_join(arena, folder_of(arena, path), location), resolved))
        return error_set_as(err, ERROR_IO, "%s; put the file beside the model", strerror(errno));
    if (!relative || !is_beside_model(arena, resolved, path))
        return error_set(err, "it lies outside the model's folder; keep the data beside the model");
    return true;
}

static bool read_range(os_file file, uint8_t *data, size_t size, int64_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        const int64_t got = os_read_at(file, data + done, size - done, (uint64_t)offset + done);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return error_set_as(err, ERROR_IO, "cannot read it: %s",
                                got < 0 ? strerror(errno) : "it shrank");
        done += (size_t)got;
    }
    return true;
}

static bool read_part(const char *path, void *data, size_t size, int64_t offset, struct error *err)
{
    const os_file file = os_open(path, OS_READ_RESOLVED);
    if (file == OS_NO_FILE)
        return error_set_as(err, ERROR_IO, "cannot open it: %s", strerror(errno));
    const bool ok = read_range(file, data, size, offset, err);
    os_close(file);
    return ok;
}

/* Weights are used where they lie, if they can be. Decoding rewrites bools. */
static bool is_usable_at(const Onnx__TensorProto *proto, uint64_t address)
{
    return address % sizeof(int64_t) == 0 &&
           proto->data_type != ONNX__TENSOR_PROTO__DATA_TYPE__BOOL;
}

static bool check_length(int64_t size, int64_t needed, struct error *err)
{
    return needed <= size ||
           error_set_as(err, ERROR_DAMAGED,
                        "it is truncated: it has %" PRId64 " bytes, but the tensor ends at %" PRId64
                        "; download or export it again",
                        size, needed);
}

/* A few small weights would fit in a Git LFS pointer, so its size does not give it away. */
static bool check_contents(const char *file, int64_t size, int64_t needed, struct error *err)
{
    uint8_t start[64];
    const size_t count = size < (int64_t)sizeof start ? (size_t)size : sizeof start;
    if (!read_part(file, start, count, 0, err))
        return false;
    if (describe_failed_download(start, count))
        return error_set_as(err, ERROR_DAMAGED, "it is %s", describe_failed_download(start, count));
    return check_length(size, needed, err);
}

static bool read_from_file(struct arena *arena, const char *path, const char *location,
                           int64_t offset, size_t size, bool may_map, void **data,
                           struct error *err)
{
    char file[OS_PATH_BYTES];
    struct os_status status;
    if (!path)
        return error_set_as(err, ERROR_IO,
                            "the model is in memory; give its path too, or that data");
    if (!resolve(arena, path, location, file, err))
        return false;
    if (!os_path_status(file, &status) || status.kind != OS_REGULAR)
        return error_set_as(err, ERROR_IO, "it is not a regular file");
    if (!check_contents(file, (int64_t)status.size, offset + (int64_t)size, err))
        return false;
    *data = may_map && size >= LEAST_MAPPED_BYTES
                ? (void *)file_map_part(arena, file, OS_READ_RESOLVED, size, (uint64_t)offset)
                : NULL;
    if (*data)
        return true;
    *data = arena_alloc(arena, size);
    return read_part(file, *data, size, offset, err);
}

bool hold_data_file(struct arena *arena, const char *path, const char *location,
                    struct bytes *contents, struct os_status *status)
{
    char file[OS_PATH_BYTES];
    struct error ignored;
    return resolve(arena, path, location, file, &ignored) &&
           file_hold(arena, file, contents, status) &&
           check_contents(file, (int64_t)status->size, 0, &ignored);
}

const struct data_file *find_data_file(const struct onnx_source *source, const char *location)
{
    for (int i = 0; i < source->data_files.count; i++)
        if (strcmp(source->data_files.items[i].location, location) == 0)
            return &source->data_files.items[i];
    return NULL;
}

struct bytes find_external_part(const struct onnx_source *source, const Onnx__TensorProto *proto)
{
    const char *location = find_entry(proto, "location");
    const struct data_file *file = location ? find_data_file(source, location) : NULL;
    const int64_t size = tensor_bytes(proto);
    int64_t offset = 0;
    struct error ignored;
    if (!file || !read_number(proto, "offset", &offset, &ignored) ||
        !check_length((int64_t)file->contents.size, offset + size, &ignored))
        return (struct bytes){0};
    return (struct bytes){file->contents.data + offset, (size_t)size};
}

static bool read_location(struct arena *arena, const struct onnx_source *source,
                          const Onnx__TensorProto *proto, const char *location, size_t size,
                          void **data, struct error *err)
{
    int64_t offset = 0;
    int64_t length = (int64_t)size;
    if (!read_number(proto, "offset", &offset, err) || !read_number(proto, "length", &length, err))
        return false;
    if (length != (int64_t)size)
        return error_set(err, "its length is %" PRId64 ", but the tensor needs %zu bytes", length,
                         size);
    const struct data_file *given = find_data_file(source, location);
    if (!given && source->has_read_files)
        *source->has_read_files = true;
    if (!given)
        return read_from_file(arena, source->path, location, offset, size,
                              is_usable_at(proto, (uint64_t)offset), data, err);
    if (!check_length((int64_t)given->contents.size, offset + length, err))
        return false;
    const uint8_t *start = given->contents.data + offset;
    *data = is_usable_at(proto, (uintptr_t)start) ? (void *)start : arena_copy(arena, start, size);
    return true;
}

bool read_external_data(struct arena *arena, const struct onnx_source *source,
                        const Onnx__TensorProto *proto, size_t size, void **data, struct error *err)
{
    const char *location = find_entry(proto, "location");
    if (!location || !*location)
        return error_set(err, "its external data has no location; export the model again");
    return read_location(arena, source, proto, location, size, data, err) ||
           error_wrap(err, "external data '%s'", location);
}
