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
    if (!tensor_match_type(cli->arena, port, tensor, cli->err))
        return error_set(cli->err, "%s: %s; give the input a file of its own type", path,
                         arena_printf(cli->arena, "%s", cli->err->message));
    if (stored != port->type)
        print_notice(cli, "%s: converted from %s to %s for input '%s'", path,
                     dtype_numpy_name(stored), dtype_numpy_name(port->type), port->name);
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
