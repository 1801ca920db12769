#include "cli/formats/npy.h"

#include "base/writer.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAGIC_BYTES = 6,
    VERSION_BYTES = 2,
    NEWEST_VERSION = 3,
    HEADER_ALIGNMENT = 64
};

static const char *const type_codes[TYPE_COUNT] = {
    [TYPE_BOOL] = "b1", [TYPE_I8] = "i1",  [TYPE_I16] = "i2", [TYPE_I32] = "i4",
    [TYPE_I64] = "i8",  [TYPE_U8] = "u1",  [TYPE_U16] = "u2", [TYPE_U32] = "u4",
    [TYPE_U64] = "u8",  [TYPE_F16] = "f2", [TYPE_F32] = "f4", [TYPE_F64] = "f8",
};

struct storage {
    bool big_endian;
    bool column_major;
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool is_quote(char c)
{
    return c == '\'' || c == '"';
}

/* Where a key's value starts in the header, which is a Python dictionary; "" if it is absent. */
static const char *find_value(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    if (!found || !is_quote(found[strlen(key)]))
        return "";
    const char *colon = skip_spaces(found + strlen(key) + 1);
    return *colon == ':' ? skip_spaces(colon + 1) : "";
}

static bool parse_type(const char *text, enum dtype *type, bool *big_endian)
{
    if (!is_quote(*text++))
        return false;
    *big_endian = *text == '>';
    if (*text && strchr("<>|=", *text))
        text++;
    for (int candidate = 0; candidate < TYPE_COUNT; candidate++) {
        const char *code = type_codes[candidate];
        if (code && strncmp(text, code, 2) == 0 && is_quote(text[2])) {
            *type = (enum dtype)candidate;
            return true;
        }
    }
    return false;
}

static bool parse_shape(const char *text, struct host_tensor *tensor)
{
    if (*text != '(')
        return false;
    text = skip_spaces(text + 1);
    while (isdigit((unsigned char)*text) && tensor->rank < MAX_RANK) {
        char *end = NULL;
        errno = 0;
        tensor->dims[tensor->rank++] = strtoll(text, &end, 10);
        if (errno != 0)
            return false;
        /* Python 2 wrote long integers as 3L. */
        text = skip_spaces(end + (*end == 'L'));
        if (*text != ',')
            break;
        text = skip_spaces(text + 1);
    }
    return *text == ')';
}

static bool parse_header(const char *header, struct host_tensor *tensor, struct storage *storage,
                         struct error *err)
{
    const char *type = find_value(header, "descr");
    const char *order = find_value(header, "fortran_order");
    storage->column_major = strncmp(order, "True", 4) == 0;
    if (!*type || (!storage->column_major && strncmp(order, "False", 5) != 0))
        return error_set(err, "the .npy header is damaged; save it again with numpy.save");
    if (!parse_type(type, &tensor->type, &storage->big_endian))
        return error_set(err,
                         "its elements (%.*s) are not plain numbers; convert them first, as with "
                         "array.astype(numpy.float32)",
                         (int)strcspn(type, ",\n"), type);
    if (!parse_shape(find_value(header, "shape"), tensor))
        return error_set(err, "its shape is damaged or has over %d dimensions; save it again",
                         MAX_RANK);
    return true;
}

static int64_t column_major_position(const struct host_tensor *tensor, int64_t position)
{
    int64_t stored = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        stored = stored * tensor->dims[axis] + position % tensor->dims[axis];
        position /= tensor->dims[axis];
    }
    return stored;
}

static void copy_elements(const struct host_tensor *tensor, struct storage storage,
                          const uint8_t *from, uint8_t *to)
{
    if (!storage.big_endian && !storage.column_major && tensor->type != TYPE_BOOL) {
        memcpy(to, from, host_tensor_bytes(tensor));
        return;
    }
    const size_t size = dtype_size(tensor->type);
    const int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count; i++, to += size) {
        const uint8_t *element =
            from + size * (size_t)(storage.column_major ? column_major_position(tensor, i) : i);
        for (size_t byte = 0; byte < size; byte++)
            to[byte] = element[storage.big_endian ? size - 1 - byte : byte];
        if (tensor->type == TYPE_BOOL)
            *to = *to != 0;
    }
}

static bool find_header(struct bytes file, struct bytes *header, struct error *err)
{
    const size_t length_at = MAGIC_BYTES + VERSION_BYTES;
    if (!bytes_start_with(file, NPY_MAGIC) || file.size < length_at)
        return error_set(err, "this is not a .npy file; write one with numpy.save");
    const int version = file.data[MAGIC_BYTES];
    if (version < 1 || version > NEWEST_VERSION)
        return error_set(err, ".npy version %d is unknown; save it as version 1, 2 or 3", version);

    const size_t start = length_at + (version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t at = start; at > length_at && start <= file.size; at--)
        length = length << 8 | file.data[at - 1];
    if (start > file.size || length > file.size - start)
        return error_set(err, "the file is truncated in its header; save or copy it again");
    *header = (struct bytes){file.data + start, length};
    return true;
}

bool npy_decode(struct arena *arena, struct bytes file, struct host_tensor *tensor,
                struct error *err)
{
    struct bytes header;
    if (!find_header(file, &header, err))
        return false;
    char *text = arena_alloc(arena, header.size + 1);
    memcpy(text, header.data, header.size);

    struct storage storage = {0};
    *tensor = (struct host_tensor){0};
    if (!parse_header(text, tensor, &storage, err))
        return false;
    const uint8_t *elements = header.data + header.size;
    const size_t available = (size_t)(file.data + file.size - elements);
    if (available != host_tensor_bytes(tensor))
        return error_set(
            err, "the file %s: its shape needs %zu bytes and it has %zu; save it again",
            available < host_tensor_bytes(tensor) ? "is truncated" : "holds more than one array",
            host_tensor_bytes(tensor), available);
    copy_elements(tensor, storage, elements, tensor_allocate(arena, tensor));
    return true;
}

enum dtype npy_type_for(enum dtype type)
{
    return type_codes[type] ? type : dtype_for_arithmetic(type);
}

struct bytes npy_encode(struct arena *arena, const struct host_tensor *tensor)
{
    const size_t start = MAGIC_BYTES + VERSION_BYTES + 2;
    struct writer header = {.arena = arena};
    writer_printf(&header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  dtype_size(tensor->type) == 1 ? '|' : '<', type_codes[tensor->type]);
    for (int axis = 0; axis < tensor->rank; axis++)
        writer_printf(&header, "%" PRId64 ", ", tensor->dims[axis]);
    writer_append(&header, ")}");
    while ((start + header.length + 1) % HEADER_ALIGNMENT != 0)
        writer_append(&header, " ");
    writer_append(&header, "\n");

    const size_t size = start + header.length + host_tensor_bytes(tensor);
    uint8_t *file = arena_alloc(arena, size);
    memcpy(file, NPY_MAGIC "\1", MAGIC_BYTES + VERSION_BYTES);
    file[start - 2] = (uint8_t)header.length;
    file[start - 1] = (uint8_t)(header.length >> 8);
    memcpy(file + start, writer_text(&header), header.length);
    memcpy(file + start + header.length, tensor->data, host_tensor_bytes(tensor));
    return (struct bytes){file, size};
}
