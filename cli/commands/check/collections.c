#include "cli/commands/check/check.h"

#include "cli/compiler.h"
#include "cli/formats/tensor_file.h"
#include "frontend/frontend.h"

#include <string.h>

static bool is_optional(const cJSON *port)
{
    return strcmp(json_text(port, "type"), "optional") == 0;
}

static bool is_collection(const cJSON *port)
{
    const bool holds_maps = json_field(json_field(port, "element"), "key_type"); /* one tensor */
    return is_optional(port) || (strcmp(json_text(port, "type"), "sequence") == 0 && !holds_maps);
}

static bool read_port(struct arena *arena, const char *folder, const char *kind, int index,
                      const cJSON *port, struct host_collection *stored, struct error *err)
{
    const char *path = path_join(arena, folder, arena_printf(arena, "%s_%d.pb", kind, index));
    struct bytes contents;
    struct host_tensor tensor;
    *stored = (struct host_collection){0};
    if (!is_collection(port)) {
        if (!read_stored_tensor(arena, path, kind, &tensor, err))
            return false;
        list_push(arena, &stored->tensors, tensor);
        return true;
    }
    return file_read(arena, path, SIZE_MAX, &contents, err) &&
           (frontend_decode_collection(arena, path, contents.data, contents.size, is_optional(port),
                                       stored, err) ||
            error_wrap(err, "%s", path));
}

static void name_tensors(struct arena *arena, const char *name, struct host_collection *stored,
                         struct tensor_list *list)
{
    for (int n = 0; n < stored->tensors.count; n++) {
        stored->tensors.items[n].name = stored->is_sequence ? element_name(arena, name, n) : name;
        list_push(arena, list, stored->tensors.items[n]);
    }
}

/* A model need not declare the ranks of a sequence's elements. */
static void note_structure(struct arena *arena, const char *name,
                           const struct host_collection *stored, struct writer *names,
                           clonx_compile_options *options)
{
    if (stored->is_absent || stored->is_sequence)
        writer_printf(names, "%s%s", names->length > 0 ? ", " : "", name);
    if (stored->is_absent)
        add_option(arena, options, absent, name);
    if (!stored->is_sequence)
        return;
    const clonx_length_option length = {name, stored->tensors.count};
    add_option(arena, options, length, length);
    for (int n = 0; n < stored->tensors.count; n++) {
        const struct host_tensor *tensor = &stored->tensors.items[n];
        const clonx_shape_option shape = {tensor->name, tensor->dims, tensor->rank};
        add_option(arena, options, shape, shape);
    }
}

static bool has_collection(const cJSON *ports)
{
    const cJSON *port = ports->child;
    while (port && !is_collection(port))
        port = port->next;
    return port != NULL;
}

/* `options` is NULL for the outputs. */
static bool read_ports(struct cli *cli, const char *folder, const cJSON *ports,
                       struct collections *all, clonx_compile_options *options)
{
    int index = 0;
    for (const cJSON *port = ports->child; port; port = port->next) {
        const char *name = json_text(port, "name");
        struct host_collection stored;
        if (!read_port(cli->arena, folder, options ? "input" : "output", index++, port, &stored,
                       cli->err))
            return false;
        name_tensors(cli->arena, name, &stored, options ? &all->inputs : &all->outputs);
        if (options)
            note_structure(cli->arena, name, &stored, &all->names, options);
    }
    return true;
}

bool read_collections(struct cli *cli, const char *model_path, const char *folder,
                      struct collections *stored, clonx_compile_options *options)
{
    const char *text = NULL;
    cJSON *model = NULL;
    if (!describe_onnx(cli, model_path, &text, &model))
        return false;
    const cJSON *inputs = json_field(model, "inputs");
    const cJSON *outputs = json_field(model, "outputs");
    *stored = (struct collections){.found = has_collection(inputs) || has_collection(outputs),
                                   .names.arena = cli->arena};
    return !stored->found || (read_ports(cli, folder, inputs, stored, options) &&
                              read_ports(cli, folder, outputs, stored, NULL));
}
