#include "cli/inputs.h"

#include "cli/terminal.h"
#include "ir/random.h"
#include "ir/writer.h"

#include <string.h>

static const cJSON *declared_port(const struct model *model, int index)
{
    return cJSON_GetArrayItem(json_field(model->description, "inputs"), index);
}

static const char *declared_shape(struct cli *cli, const struct model *model, int index)
{
    const cJSON *dims = json_field(declared_port(model, index), "dims");
    return arena_printf(cli->arena, "[%s]", json_join(cli, dims));
}

static const char *input_names(struct cli *cli, const struct model *model)
{
    struct writer w = {.arena = cli->arena};
    for (int i = 0; i < model->inputs.count; i++)
        writer_printf(&w, "%s'%s'", i > 0 ? ", " : "", model->inputs.items[i].name);
    return model->inputs.count > 0 ? writer_text(&w) : "none";
}

static bool assign_named(struct cli *cli, const struct model *model, const char **paths)
{
    for (int i = 1; i < cli->args.operands.count; i++) {
        const char *word = cli->args.operands.items[i];
        const char *path = NULL;
        const struct host_tensor *port = find_named_port(&model->inputs, word, &path);
        const char *equals = strrchr(word, '=');
        if (!port && equals && !path_exists(word) && path_exists(equals + 1))
            return usage_error(cli, "%s has no input '%.*s'; its inputs are %s", model->path,
                               (int)(equals - word), word, input_names(cli, model));
        if (!port)
            continue;
        if (paths[port - model->inputs.items])
            return usage_error(cli, "input '%s' is given twice", port->name);
        paths[port - model->inputs.items] = path;
    }
    return true;
}

static bool assign_unnamed(struct cli *cli, const struct model *model, const char **paths)
{
    int next = 0;
    for (int i = 1; i < cli->args.operands.count; i++) {
        const char *word = cli->args.operands.items[i];
        const char *path = NULL;
        if (find_named_port(&model->inputs, word, &path))
            continue;
        while (next < model->inputs.count && paths[next])
            next++;
        if (next == model->inputs.count)
            return usage_error(cli, "no input is left for %s; the inputs of %s are %s", word,
                               model->path, input_names(cli, model));
        paths[next] = word;
    }
    return true;
}

static bool fits(const struct host_tensor *port, const struct host_tensor *tensor)
{
    for (int axis = 0; axis < port->rank && port->rank == tensor->rank; axis++)
        if (port->dims[axis] != ANY_SIZE && port->dims[axis] != tensor->dims[axis])
            return false;
    return port->rank == tensor->rank;
}

/* The runtime checks shapes too, but cannot name the file. */
static bool read_input(struct cli *cli, const struct model *model, int index, const char *path,
                       struct host_tensor *tensor)
{
    const struct host_tensor *port = &model->inputs.items[index];
    if (!read_tensor_for(cli, path, port, tensor))
        return false;
    if (fits(port, tensor))
        return true;
    return error_set(cli->err, "%s: its shape is %s, but input '%s' takes %s; %s", path,
                     dims_text(cli, tensor), port->name, declared_shape(cli, model, index),
                     tensor->rank + 1 == port->rank
                         ? "add the missing dimension, which is often the batch"
                         : "give a tensor of that shape, or compile the model for this one");
}

bool read_inputs(struct cli *cli, const struct model *model, struct tensor_list *inputs)
{
    const char **paths = arena_array(cli->arena, (size_t)model->inputs.count, sizeof *paths);
    if (!assign_named(cli, model, paths) || !assign_unnamed(cli, model, paths))
        return false;
    *inputs = (struct tensor_list){0};
    for (int i = 0; i < model->inputs.count; i++) {
        list_push(cli->arena, inputs, model->inputs.items[i]);
        if (paths[i] && !read_input(cli, model, i, paths[i], &inputs->items[i]))
            return false;
    }
    return true;
}

bool require_all_inputs(struct cli *cli, const struct model *model,
                        const struct tensor_list *inputs)
{
    struct writer missing = {.arena = cli->arena};
    for (int i = 0; i < inputs->count; i++)
        if (!inputs->items[i].data)
            writer_printf(&missing, "\n  %s: %s %s", inputs->items[i].name,
                          type_text(inputs->items[i].type), declared_shape(cli, model, i));
    return missing.length == 0 ||
           usage_error(cli, "%s needs a file for each of these inputs, in order or as NAME=FILE:%s",
                       model->path, writer_text(&missing));
}

/* NULL if the dimension is not a symbol. */
static const char *symbol_at(const struct model *model, int index, int axis)
{
    const cJSON *dims = json_field(declared_port(model, index), "dims");
    return cJSON_GetStringValue(cJSON_GetArrayItem(dims, axis));
}

/* The size that a given input has for the symbol, or ANY_SIZE. */
static int64_t given_size(const struct model *model, const struct tensor_list *inputs,
                          const char *symbol)
{
    for (int i = 0; i < inputs->count; i++) {
        for (int axis = 0; inputs->items[i].data && axis < inputs->items[i].rank; axis++) {
            const char *name = symbol_at(model, i, axis);
            if (name && strcmp(name, symbol) == 0)
                return inputs->items[i].dims[axis];
        }
    }
    return ANY_SIZE;
}

static bool check_dim(struct cli *cli, const struct model *model, const struct tensor_list *inputs,
                      const struct dim_option *dim)
{
    if (dim->min != dim->max)
        return usage_error(cli, "--dim %s: a range is for compiling; give one size", dim->name);
    const int64_t given = given_size(model, inputs, dim->name);
    if (given != ANY_SIZE && given != dim->typical)
        return usage_error(cli, "--dim %s=%lld contradicts the input files, where it is %lld",
                           dim->name, (long long)dim->typical, (long long)given);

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

static int64_t choose_size(struct cli *cli, const struct model *model,
                           const struct tensor_list *inputs, int index, int axis)
{
    const char *symbol = symbol_at(model, index, axis);
    if (symbol && given_size(model, inputs, symbol) != ANY_SIZE)
        return given_size(model, inputs, symbol);
    for (int i = 0; symbol && i < cli->args.frontend.dims.count; i++)
        if (strcmp(cli->args.frontend.dims.items[i].name, symbol) == 0)
            return cli->args.frontend.dims.items[i].typical;
    const cJSON *typical = json_field(declared_port(model, index), "typical_shape");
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
    /* Compiling has checked them already. */
    for (int i = 0; !model->is_onnx && i < cli->args.frontend.dims.count; i++)
        if (!check_dim(cli, model, inputs, &cli->args.frontend.dims.items[i]))
            return false;
    for (int i = 0; i < inputs->count; i++) {
        struct host_tensor *input = &inputs->items[i];
        if (input->data)
            continue;
        for (int axis = 0; axis < input->rank; axis++)
            input->dims[axis] = choose_size(cli, model, inputs, i, axis);
        invent_elements(cli->arena, input);
    }
    return true;
}
