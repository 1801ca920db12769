#include "cli/formats/tensor_file.h"

#include "cli/formats/npy.h"
#include "cli/formats/npz.h"
#include "cli/formats/picture.h"
#include "frontend/files/file_kind.h"
#include "frontend/frontend.h"
#include "runtime/bundle/format.h"

#include <string.h>

/* The array called `name`, which may be NULL, or else the only one. */
static bool decode_npz(struct arena *arena, struct bytes contents, const char *name,
                       struct host_tensor *tensor, struct error *err)
{
    struct npz_list arrays;
    if (!npz_unpack(arena, contents, &arrays, err))
        return false;
    for (int i = 0; i < arrays.count; i++)
        if (arrays.count == 1 || (name && strcmp(arrays.items[i].name, name) == 0))
            return npy_decode(arena, arrays.items[i].npy, tensor, err);
    return error_set(err, "it holds %d arrays, and one is needed here; save that with numpy.save",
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

static bool decode_tensor(struct arena *arena, const char *path, struct bytes contents,
                          const char *name, struct host_tensor *tensor, struct error *err)
{
    if (contents.size == 0)
        return error_set(err, "the file is empty; save it again");
    if (bytes_start_with(contents, NPY_MAGIC))
        return npy_decode(arena, contents, tensor, err);
    if (bytes_start_with(contents, ZIP_MAGIC))
        return decode_npz(arena, contents, name, tensor, err);
    if (!has_extension(path, ".npy") && frontend_read_tensor(arena, path, tensor, err))
        return true;
    const char *mistake = describe_mistake(path, contents);
    if (mistake)
        return error_set(err, "not a tensor: it is %s", mistake);
    if (has_extension(path, ".npy"))
        return error_set(err, "this is not a .npy file; write one with numpy.save");
    if (has_extension(path, ".pb"))
        return false;
    return error_set(err, "this is no .npy or .npz file, ONNX .pb tensor or picture "
                          "(" PICTURE_FORMATS "); convert it to one of those");
}

bool read_tensor(struct arena *arena, const char *path, struct host_tensor *tensor,
                 struct error *err)
{
    struct bytes contents;
    if (!file_read(arena, path, SIZE_MAX, &contents, err))
        return false;
    return decode_tensor(arena, path, contents, NULL, tensor, err) || error_wrap(err, "%s", path);
}

bool read_stored_tensor(struct arena *arena, const char *path, const char *kind,
                        struct host_tensor *tensor, struct error *err)
{
    return read_tensor(arena, path, tensor, err) ||
           (strcmp(kind, "output") == 0 && frontend_read_strings(arena, path, tensor));
}

bool match_type(struct arena *arena, const char *path, const struct host_tensor *port,
                struct host_tensor *tensor, struct notices *notices, struct error *err)
{
    const enum dtype stored = tensor->type;
    if (!tensor_match_type(arena, port, tensor, err))
        return error_set(err, "%s: %s; give the input a file of its own type", path,
                         arena_printf(arena, "%s", err->message));
    if (stored != port->type)
        notice_add(arena, notices, (struct concern){0},
                   "%s: converted from %s to %s for input '%s'", path, dtype_numpy_name(stored),
                   dtype_numpy_name(port->type), port->name);
    return true;
}

bool decode_tensor_for(struct arena *arena, const char *path, struct bytes contents,
                       const struct host_tensor *port, struct host_tensor *tensor,
                       struct notices *notices, struct error *err)
{
    if (is_picture(contents))
        return picture_decode(arena, path, contents, port, tensor, notices, err) ||
               error_wrap(err, "%s", path);
    if (!decode_tensor(arena, path, contents, port->name, tensor, err))
        return error_wrap(err, "%s", path);
    return match_type(arena, path, port, tensor, notices, err);
}
