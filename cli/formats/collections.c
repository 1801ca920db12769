#include "cli/formats/collections.h"

#include "base/writer.h"
#include "cli/formats/tensor_file.h"

#include <string.h>

static bool is_optional(const struct port_summary *port)
{
    return strcmp(port->type, "optional") == 0;
}

static bool is_collection(const struct port_summary *port)
{
    const bool holds_maps = port->element && port->element->key_type; /* stored as one tensor */
    return is_optional(port) || (strcmp(port->type, "sequence") == 0 && !holds_maps);
}

static bool read_port(struct arena *arena, const char *folder, const char *kind, int index,
                      const struct port_summary *port, struct host_collection *stored,
                      struct error *err)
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
                           const struct host_collection *stored, struct frontend_options *options)
{
    if (stored->is_absent)
        list_push(arena, &options->absent, name);
    if (!stored->is_sequence)
        return;
    list_push(arena, &options->lengths, ((struct length_option){name, stored->tensors.count}));
    for (int n = 0; n < stored->tensors.count; n++) {
        const struct host_tensor *tensor = &stored->tensors.items[n];
        struct shape_option shape = {.input = tensor->name, .rank = tensor->rank};
        memcpy(shape.dims, tensor->dims, sizeof shape.dims);
        list_push(arena, &options->shapes, shape);
    }
}

static bool read_ports(struct arena *arena, const char *folder, const struct model_summary *model,
                       struct collections *all, struct error *err)
{
    for (int i = 0; i < model->inputs.count + model->outputs.count; i++) {
        const bool is_input = i < model->inputs.count;
        const int index = is_input ? i : i - model->inputs.count;
        const struct port_summary *port =
            is_input ? &model->inputs.items[index] : &model->outputs.items[index];
        const char *name = arena_printf(arena, "%s", port->name);
        struct host_collection stored;
        if (!read_port(arena, folder, is_input ? "input" : "output", index, port, &stored, err))
            return false;
        name_tensors(arena, name, &stored, is_input ? &all->inputs : &all->outputs);
        if (is_input)
            note_structure(arena, name, &stored, &all->options);
    }
    return true;
}

bool read_collections(struct arena *arena, const char *model_path, const char *folder,
                      struct collections *stored, struct error *err)
{
    struct arena scratch = {.heap = arena->heap};
    struct model_summary model = {0};
    *stored = (struct collections){0};
    bool ok =
        frontend_summarise(&scratch, model_path, &model, err) || error_wrap(err, "%s", model_path);
    for (int i = 0; i < model.inputs.count; i++)
        stored->found = stored->found || is_collection(&model.inputs.items[i]);
    for (int i = 0; i < model.outputs.count; i++)
        stored->found = stored->found || is_collection(&model.outputs.items[i]);
    ok = ok && (!stored->found || read_ports(arena, folder, &model, stored, err));
    arena_free(&scratch);
    return ok;
}

const char *apply_collections(struct arena *arena, const struct collections *stored,
                              struct frontend_options *options)
{
    const struct frontend_options *own = &stored->options;
    struct writer names = {.arena = arena};
    for (int i = 0; i < own->shapes.count; i++)
        list_push(arena, &options->shapes, own->shapes.items[i]);
    for (int i = 0; i < own->lengths.count; i++) {
        list_push(arena, &options->lengths, own->lengths.items[i]);
        writer_printf(&names, "%s%s", names.length > 0 ? ", " : "", own->lengths.items[i].input);
    }
    for (int i = 0; i < own->absent.count; i++) {
        list_push(arena, &options->absent, own->absent.items[i]);
        writer_printf(&names, "%s%s", names.length > 0 ? ", " : "", own->absent.items[i]);
    }
    return names.length > 0 ? writer_text(&names) : "";
}
