#include "cli/commands/common/inputs.h"

#include "base/os/paths.h"
#include "base/writer.h"
#include "cli/formats/npz.h"
#include "cli/formats/tensor_file.h"
#include "cli/terminal.h"
#include "ir/random.h"

#include <string.h>

/* A file, or an array of an archive. */
struct source {
    const char *path;
    struct bytes contents; /* no data until it is read */
    bool is_by_order;
};

struct assignment {
    struct cli *cli;
    const struct model *model;
    struct names ports;
    struct source *sources; /* by input */
    LIST(struct source) unnamed;
};

static const cJSON *declared_ports(const struct model *model)
{
    return json_field(model->description, "inputs");
}

static const char *declared_shape(struct cli *cli, const cJSON *port)
{
    return arena_printf(cli->arena, "[%s]", json_join(cli, json_field(port, "dims")));
}

static const char *input_names(const struct assignment *a)
{
    const struct tensor_list *inputs = &a->model->inputs;
    struct writer w = {.arena = a->cli->arena};
    for (int i = 0; i < inputs->count; i++)
        writer_printf(&w, "%s'%s'", i > 0 ? ", " : "", inputs->items[i].name);
    return inputs->count > 0 ? writer_text(&w) : "none";
}

/* With no port, it waits for the inputs that are left. */
static bool assign(struct assignment *a, const struct host_tensor *port, struct source source)
{
    source.is_by_order = !port;
    if (!port) {
        list_push(a->cli->arena, &a->unnamed, source);
        return true;
    }
    if (a->sources[port - a->model->inputs.items].path)
        return usage_error(a->cli, "input '%s' is given twice", port->name);
    a->sources[port - a->model->inputs.items] = source;
    return true;
}

static bool assign_arrays(struct assignment *a, const char *path)
{
    struct cli *cli = a->cli;
    struct bytes contents;
    struct npz_list arrays;
    if (!file_read(cli->arena, path, SIZE_MAX, &contents, cli->err))
        return false;
    if (!bytes_start_with(contents, ZIP_MAGIC))
        return assign(a, NULL, (struct source){.path = path, .contents = contents});
    if (!npz_unpack(cli->arena, contents, &arrays, cli->err))
        return error_wrap(cli->err, "%s", path);
    for (int i = 0; i < arrays.count; i++) {
        const char *name = arrays.items[i].name;
        const struct host_tensor *port = names_find(&a->ports, name);
        const struct source source = {.path = arena_printf(cli->arena, "%s[%s]", path, name),
                                      .contents = arrays.items[i].npy};
        /* numpy.savez numbers the arrays that it is given without names. */
        if (!port && arrays.count > 1 && strncmp(name, "arr_", strlen("arr_")) != 0)
            print_notice(cli, "%s: ignored, as no input has that name", source.path);
        else if (!assign(a, port, source))
            return false;
    }
    return true;
}

static bool assign_word(struct assignment *a, const char *word)
{
    const char *path = word;
    const struct host_tensor *port = find_named_port(a->cli, &a->ports, word, &path);
    const char *equals = strrchr(word, '=');
    if (!port && equals && !path_exists(word) && path_exists(equals + 1))
        return usage_error(a->cli, "%s has no input '%.*s'; its inputs are %s", a->model->path,
                           (int)(equals - word), word, input_names(a));
    if (!port && has_extension(word, ".npz"))
        return assign_arrays(a, word);
    return assign(a, port, (struct source){.path = path});
}

static bool assign_unnamed(struct assignment *a)
{
    int next = 0;
    for (int i = 0; i < a->unnamed.count; i++) {
        while (next < a->model->inputs.count && a->sources[next].path)
            next++;
        if (next == a->model->inputs.count)
            return usage_error(a->cli, "no input is left for %s; the inputs of %s are %s",
                               a->unnamed.items[i].path, a->model->path, input_names(a));
        a->sources[next] = a->unnamed.items[i];
    }
    return true;
}

/* Inputs such as a text's ids and its mask have one shape, so nothing else would show the slip. */
static void warn_if_swapped(const struct assignment *a, const char *path,
                            const struct host_tensor *port)
{
    char *stem = arena_printf(a->cli->arena, "%s", os_base_name(path));
    if (strrchr(stem, '.'))
        *strrchr(stem, '.') = '\0';
    const struct host_tensor *namesake = names_find(&a->ports, stem);
    if (namesake && namesake != port)
        print_notice(a->cli,
                     "%s: by its place it goes to input '%s'; if it is for '%s', write %s=%s", path,
                     port->name, stem, stem, path);
}

static bool fits(const struct host_tensor *port, const struct host_tensor *tensor)
{
    for (int axis = 0; axis < port->rank && port->rank == tensor->rank; axis++)
        if (port->dims[axis] != ANY_SIZE && port->dims[axis] != tensor->dims[axis])
            return false;
    return port->rank == tensor->rank || port->rank == 0; /* a scalar may have other forms */
}

/* The runtime checks shapes too, but cannot name the file. */
static bool read_input(const struct assignment *a, int index, struct host_tensor *tensor)
{
    struct cli *cli = a->cli;
    const struct host_tensor *port = &a->model->inputs.items[index];
    struct source source = a->sources[index];
    if (source.is_by_order)
        warn_if_swapped(a, source.path, port);
    struct notices notices = {0};
    if ((!source.contents.data &&
         !file_read(cli->arena, source.path, SIZE_MAX, &source.contents, cli->err)) ||
        !decode_tensor_for(cli->arena, source.path, source.contents, port, tensor, &notices,
                           cli->err))
        return false;
    print_notices(cli, &notices);
    tensor->name = port->name;
    if (fits(port, tensor))
        return true;
    return error_set(cli->err, "%s: its shape is %s, but input '%s' takes %s; %s", source.path,
                     dims_text(cli->arena, tensor), port->name,
                     declared_shape(cli, cJSON_GetArrayItem(declared_ports(a->model), index)),
                     tensor->rank + 1 == port->rank
                         ? "add the missing dimension, which is often the batch"
                         : "give a tensor of that shape, or compile the model for this one");
}

bool read_inputs(struct cli *cli, const struct model *model, struct tensor_list *inputs)
{
    struct assignment a = {.cli = cli, .model = model, .ports = index_ports(cli, &model->inputs)};
    a.sources = arena_array(cli->arena, (size_t)model->inputs.count, sizeof *a.sources);
    for (int i = 1; i < cli->args.operands.count; i++)
        if (!assign_word(&a, cli->args.operands.items[i]))
            return false;
    if (!assign_unnamed(&a))
        return false;
    *inputs = (struct tensor_list){0};
    for (int i = 0; i < model->inputs.count; i++) {
        list_push(cli->arena, inputs, model->inputs.items[i]);
        if (a.sources[i].path && !read_input(&a, i, &inputs->items[i]))
            return false;
    }
    return true;
}

bool require_all_inputs(struct cli *cli, const struct model *model,
                        const struct tensor_list *inputs)
{
    struct writer missing = {.arena = cli->arena};
    const struct host_tensor *input = inputs->items;
    const cJSON *port = NULL;
    cJSON_ArrayForEach (port, declared_ports(model)) {
        if (!input->data)
            writer_printf(&missing, "\n  %s: %s %s", input->name, dtype_numpy_name(input->type),
                          declared_shape(cli, port));
        input++;
    }
    return missing.length == 0 ||
           usage_error(cli, "%s needs a file for each of these inputs, in order or as NAME=FILE:%s",
                       model->path, writer_text(&missing));
}

/* NULL if the dimension is not a symbol. */
static const char *symbol_at(const cJSON *port, int axis)
{
    return cJSON_GetStringValue(cJSON_GetArrayItem(json_field(port, "dims"), axis));
}

/* Of int64_t: the size of each symbol in the first given input that has it. */
static struct names find_given_sizes(struct cli *cli, const struct model *model,
                                     const struct tensor_list *inputs)
{
    struct names sizes = {0};
    struct host_tensor *input = inputs->items;
    const cJSON *port = NULL;
    cJSON_ArrayForEach (port, declared_ports(model)) {
        for (int axis = 0; input->data && axis < input->rank; axis++) {
            const char *symbol = symbol_at(port, axis);
            if (symbol && !names_find(&sizes, symbol))
                names_set(cli->arena, &sizes, symbol, &input->dims[axis]);
        }
        input++;
    }
    return sizes;
}

static bool check_dim(struct cli *cli, const struct model *model, const struct names *sizes,
                      const clonx_dim_option *dim)
{
    if (dim->min != dim->max)
        return usage_error(cli, "--dim %s: a range is for compiling; give one size", dim->name);
    const int64_t *given = names_find(sizes, dim->name);
    if (given && *given != dim->typical)
        return usage_error(cli, "--dim %s=%lld contradicts the input files, where it is %lld",
                           dim->name, (long long)dim->typical, (long long)*given);

    struct writer names = {.arena = cli->arena};
    const cJSON *symbol = NULL;
    cJSON_ArrayForEach (symbol, json_field(model->description, "symbols")) {
        if (strcmp(json_text(symbol, "name"), dim->name) == 0)
            return true;
        writer_printf(&names, "%s'%s'", names.length > 0 ? ", " : "", json_text(symbol, "name"));
    }
    return usage_error(cli, "--dim %s: no dimension of that name can vary in %s; it has %s",
                       dim->name, model->path, names.length > 0 ? writer_text(&names) : "none");
}

static int64_t choose_size(struct cli *cli, const struct names *sizes, const cJSON *port, int axis)
{
    const char *symbol = symbol_at(port, axis);
    const int64_t *given = symbol ? names_find(sizes, symbol) : NULL;
    if (given)
        return *given;
    for (uint64_t i = 0; symbol && i < cli->args.compile.dim_count; i++)
        if (strcmp(cli->args.compile.dim[i].name, symbol) == 0)
            return cli->args.compile.dim[i].typical;
    const cJSON *typical = json_field(port, "typical_shape");
    return (int64_t)cJSON_GetNumberValue(cJSON_GetArrayItem(typical, axis));
}

/* Floats suit a logarithm or a divisor as well as a picture. 1 is valid as a token id, a type id
 * and a mask. */
static void invent_elements(struct arena *arena, struct host_tensor *tensor)
{
    const struct random_range floats = {1.0 / 256, 1};
    void *data = tensor_allocate(arena, tensor);
    const int64_t count = tensor_count(tensor);
    if (dtype_is_float(tensor->type) && dtype_bits(tensor->type) >= 8) {
        random_fill(random_seed(tensor->name), floats, tensor->type, data, count);
        return;
    }
    const union scalar one = scalar_cast(tensor->type, TYPE_I32, (union scalar){.i = 1});
    for (int64_t i = 0; i < count; i++)
        scalar_store_packed(tensor->type, data, i, one);
}

bool invent_inputs(struct cli *cli, const struct model *model, struct tensor_list *inputs)
{
    const struct names sizes = find_given_sizes(cli, model, inputs);
    /* Compiling has checked them already. */
    for (uint64_t i = 0; !model->is_onnx && i < cli->args.compile.dim_count; i++)
        if (!check_dim(cli, model, &sizes, &cli->args.compile.dim[i]))
            return false;
    struct host_tensor *input = inputs->items;
    const cJSON *port = NULL;
    cJSON_ArrayForEach (port, declared_ports(model)) {
        for (int axis = 0; !input->data && axis < input->rank; axis++)
            input->dims[axis] = choose_size(cli, &sizes, port, axis);
        if (!input->data)
            invent_elements(cli->arena, input);
        input++;
    }
    return true;
}
