#include "cli/tensor.h"

#include "base/writer.h"
#include "cli/formats/npy.h"
#include "cli/formats/npz.h"
#include "cli/formats/picture.h"
#include "cli/terminal.h"
#include "frontend/files/file_kind.h"
#include "runtime/bundle/bundle.h"
#include "runtime/bundle/format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert((int)TYPE_BOOL == CLONX_BOOL && (int)TYPE_U8 == CLONX_U8 &&
                   (int)TYPE_F16 == CLONX_F16 && (int)TYPE_F64 == CLONX_F64 &&
                   (int)TYPE_F8E8M0 == CLONX_F8E8M0 && (int)TYPE_F6E3M2 == CLONX_F6E3M2,
               "the command passes element types between compiler and runtime unchanged");

const char *type_text(enum dtype type)
{
    return clx_type_name((int32_t)type);
}

const char *tensor_type_text(const struct host_tensor *tensor)
{
    return tensor->strings ? "string" : type_text(tensor->type);
}

enum dtype type_from_ir_name(const char *name)
{
    for (int type = TYPE_BOOL; name && type < TYPE_COUNT; type++)
        if (strcmp(dtype_name((enum dtype)type), name) == 0)
            return (enum dtype)type;
    return TYPE_INDEX;
}

const char *dims_text(struct cli *cli, const struct host_tensor *tensor)
{
    struct writer w = {.arena = cli->arena};
    writer_append(&w, "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        writer_append(&w, axis > 0 ? ", " : "");
        if (tensor->dims[axis] == ANY_SIZE)
            writer_append(&w, "?");
        else
            writer_printf(&w, "%" PRId64, tensor->dims[axis]);
    }
    writer_append(&w, "]");
    return writer_text(&w);
}

const char *element_text(struct cli *cli, const struct host_tensor *tensor, int64_t position)
{
    if (tensor->strings)
        return arena_printf(cli->arena, "\"%s\"", tensor_string(tensor, position));
    const union scalar x = scalar_load_packed(tensor->type, tensor->data, position);
    if (dtype_is_float(tensor->type))
        return arena_printf(cli->arena, "%.7g", x.f);
    if (dtype_is_unsigned(tensor->type))
        return arena_printf(cli->arena, "%" PRIu64, (uint64_t)x.i);
    return arena_printf(cli->arena, "%" PRId64, x.i);
}

const char *position_text(struct cli *cli, const struct host_tensor *tensor, int64_t position)
{
    struct host_tensor indices = *tensor;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        indices.dims[axis] = position % tensor->dims[axis];
        position /= tensor->dims[axis];
    }
    return dims_text(cli, &indices);
}

int64_t tensor_count(const struct host_tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(count, tensor->dims[axis], &count))
            count = INT64_MAX;
    return count;
}

size_t host_tensor_bytes(const struct host_tensor *tensor)
{
    const size_t bits = (size_t)dtype_bits(tensor->type);
    const size_t count = (size_t)tensor_count(tensor);
    if (bits < 8)
        return count / 8 * bits + (count % 8 * bits + 7) / 8;
    size_t bytes = 0;
    if (__builtin_mul_overflow(tensor_count(tensor), dtype_size(tensor->type), &bytes))
        return SIZE_MAX;
    return bytes;
}

double tensor_number(const struct host_tensor *tensor, int64_t position)
{
    return scalar_cast(TYPE_F64, tensor->type,
                       scalar_load_packed(tensor->type, tensor->data, position))
        .f;
}

void *tensor_allocate(struct arena *arena, struct host_tensor *tensor)
{
    void *data = arena_alloc(arena, host_tensor_bytes(tensor));
    tensor->data = data;
    return data;
}

static bool survives(enum dtype from, union scalar before, enum dtype to, union scalar after)
{
    const double old_number = scalar_cast(TYPE_F64, from, before).f;
    const double new_number = scalar_cast(TYPE_F64, to, after).f;
    if (dtype_is_float(to) && !isfinite(old_number))
        return isnan(old_number) ? isnan(new_number) : new_number == old_number;
    /* One of these would stop at its largest number, and the other drop a sign or a zero. */
    if (dtype_format(to)->specials == SPECIALS_NONE || to == TYPE_F8E8M0)
        return old_number >= dtype_lowest(to).f && old_number <= dtype_highest(to).f;
    if (dtype_is_float(to))
        return isfinite(new_number);
    return new_number == old_number && (dtype_is_float(from) || after.i == before.i);
}

bool tensor_convert(struct cli *cli, struct host_tensor *tensor, enum dtype type)
{
    const struct host_tensor source = *tensor;
    const int64_t count = tensor_count(&source);
    tensor->type = type;
    void *data = tensor_allocate(cli->arena, tensor);
    for (int64_t i = 0; i < count; i++) {
        const union scalar before = scalar_load_packed(source.type, source.data, i);
        const union scalar after = scalar_cast(type, source.type, before);
        if (!survives(source.type, before, type, after))
            return error_set(cli->err, "%s cannot hold the value %s at %s", type_text(type),
                             element_text(cli, &source, i), position_text(cli, &source, i));
        scalar_store_packed(type, data, i, after);
    }
    return true;
}

struct names index_ports(struct cli *cli, const struct tensor_list *ports)
{
    struct names by_name = {0};
    for (int i = 0; i < ports->count; i++)
        names_set(cli->arena, &by_name, ports->items[i].name, &ports->items[i]);
    return by_name;
}

const struct host_tensor *find_named_port(struct cli *cli, const struct names *ports,
                                          const char *word, const char **path)
{
    char *name = arena_printf(cli->arena, "%s", word);
    for (char *equals = strrchr(name, '='); equals; equals = strrchr(name, '=')) {
        *equals = '\0';
        if (names_find(ports, name)) {
            *path = word + strlen(name) + 1;
            return names_find(ports, name);
        }
    }
    return NULL;
}

/* The array called `name`, which may be NULL, or else the only one. */
static bool decode_npz(struct cli *cli, struct bytes contents, const char *name,
                       struct host_tensor *tensor)
{
    struct npz_list arrays;
    if (!npz_unpack(cli->arena, contents, &arrays, cli->err))
        return false;
    for (int i = 0; i < arrays.count; i++)
        if (arrays.count == 1 || (name && strcmp(arrays.items[i].name, name) == 0))
            return npy_decode(cli->arena, arrays.items[i].npy, tensor, cli->err);
    return error_set(cli->err,
                     "it holds %d arrays, and one is needed here; save that with numpy.save",
                     arrays.count);
}

/* Of a file that is no tensor, to follow "it is"; or NULL. */
static const char *describe_mistake(const char *path, struct bytes contents)
{
    if (bytes_start_with(contents, BUNDLE_MAGIC) || has_extension(path, ".onnx"))
        return "a model; give one model first, and then its inputs";
    if (contents.data[0] == 0x80)
        return "a PyTorch file or other pickle; save the array with numpy.save";
    return describe_stand_in(contents.data, contents.size);
}

static bool decode_tensor(struct cli *cli, const char *path, struct bytes contents,
                          const char *name, struct host_tensor *tensor)
{
    if (contents.size == 0)
        return error_set(cli->err, "the file is empty; save it again");
    if (bytes_start_with(contents, NPY_MAGIC))
        return npy_decode(cli->arena, contents, tensor, cli->err);
    if (bytes_start_with(contents, ZIP_MAGIC))
        return decode_npz(cli, contents, name, tensor);
    if (!has_extension(path, ".npy") && frontend_read_tensor(cli->arena, path, tensor, cli->err))
        return true;
    const char *mistake = describe_mistake(path, contents);
    if (mistake)
        return error_set(cli->err, "not a tensor: it is %s", mistake);
    if (has_extension(path, ".npy"))
        return error_set(cli->err, "this is not a .npy file; write one with numpy.save");
    if (has_extension(path, ".pb"))
        return false;
    return error_set(cli->err, "this is no .npy or .npz file, ONNX .pb tensor or picture "
                               "(" PICTURE_FORMATS "); convert it to one of those");
}

bool read_tensor(struct cli *cli, const char *path, struct host_tensor *tensor)
{
    struct bytes contents;
    if (!read_file(cli, path, SIZE_MAX, &contents))
        return false;
    return decode_tensor(cli, path, contents, NULL, tensor) || error_wrap(cli->err, "%s", path);
}

bool read_stored_tensor(struct cli *cli, const char *path, const char *kind,
                        struct host_tensor *tensor)
{
    return read_tensor(cli, path, tensor) ||
           (strcmp(kind, "output") == 0 && frontend_read_strings(cli->arena, path, tensor));
}

bool match_type(struct cli *cli, const char *path, const struct host_tensor *port,
                struct host_tensor *tensor)
{
    const enum dtype stored = tensor->type;
    if (stored == port->type)
        return true;
    if (!tensor_convert(cli, tensor, port->type)) {
        const char *cause = arena_printf(cli->arena, "%s", cli->err->message);
        return error_set(cli->err,
                         "%s: it is %s, but input '%s' is %s, and %s; give the input a "
                         "file of its own type",
                         path, type_text(stored), port->name, type_text(port->type), cause);
    }
    print_notice(cli, "%s: converted from %s to %s for input '%s'", path, type_text(stored),
                 type_text(port->type), port->name);
    return true;
}

bool decode_tensor_for(struct cli *cli, const char *path, struct bytes contents,
                       const struct host_tensor *port, struct host_tensor *tensor)
{
    if (is_picture(contents))
        return picture_decode(cli, path, contents, port, tensor) ||
               error_wrap(cli->err, "%s", path);
    if (!decode_tensor(cli, path, contents, port->name, tensor))
        return error_wrap(cli->err, "%s", path);
    return match_type(cli, path, port, tensor);
}
