/* Finds where a model or a tensor keeps its data. It walks the wire format, and so never touches
 * the weights. */
#include "frontend/files/tensor.h"

#include "frontend/limits.h"

#include <string.h>

enum {
    LONGEST_EXTERNAL_TENSOR = 4096 /* of its message, which holds only names and numbers */
};

/* Shows `visit` each field of each tensor in a message, with the whole tensor. */
struct search {
    void (*visit)(struct search *s, ProtobufCBinaryData tensor,
                  const ProtobufCFieldDescriptor *field, ProtobufCBinaryData bytes);
    struct arena *arena;
    const struct onnx_source *source;
    void *found;
};

static void search_message(struct search *s, const ProtobufCMessageDescriptor *type,
                           ProtobufCBinaryData message, int depth)
{
    struct wire_field found;
    ProtobufCBinaryData rest = message;
    while (depth <= MAX_MESSAGE_DEPTH && rest.len > 0 && wire_take(&rest, &found) == WIRE_SOUND) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, found.number);
        if (field && type == &onnx__tensor_proto__descriptor)
            s->visit(s, message, field, found.bytes);
        else if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
            search_message(s, field->descriptor, found.bytes, depth + 1);
    }
}

static void add_location(struct search *s, ProtobufCBinaryData tensor,
                         const ProtobufCFieldDescriptor *field, ProtobufCBinaryData bytes)
{
    (void)tensor;
    if (strcmp(field->name, "external_data") != 0)
        return;
    struct locations *locations = s->found;
    const Onnx__StringStringEntryProto *entry =
        (const Onnx__StringStringEntryProto *)unpack_part(s->arena, field->descriptor, bytes);
    if (!entry || !entry->value || strcmp(text_or_empty(entry->key), "location") != 0 ||
        names_find(&locations->seen, entry->value))
        return;
    names_set(s->arena, &locations->seen, entry->value, entry->value);
    list_push(s->arena, &locations->list, entry->value);
}

/* Packed floats lie in a file just as raw data does. */
static void add_elements(struct search *s, ProtobufCBinaryData tensor,
                         const ProtobufCFieldDescriptor *field, ProtobufCBinaryData bytes)
{
    struct bytes elements = {bytes.data, bytes.len};
    if (strcmp(field->name, "data_location") == 0 && tensor.len < LONGEST_EXTERNAL_TENSOR) {
        const ProtobufCMessage *proto =
            unpack_part(s->arena, &onnx__tensor_proto__descriptor, tensor);
        if (proto)
            elements = find_external_part(s->source, (const Onnx__TensorProto *)proto);
    }
    if (elements.size >= LEAST_STORED_BYTES)
        list_push(s->arena, (struct pieces *)s->found, elements);
}

void find_stored_tensors(struct arena *arena, const struct onnx_source *source,
                         struct pieces *found)
{
    const ProtobufCBinaryData file = {source->contents.size, (uint8_t *)source->contents.data};
    search_message(&(struct search){add_elements, arena, source, found},
                   &onnx__model_proto__descriptor, file, 0);
}

struct locations find_data_locations(struct arena *arena, const struct onnx_source *source)
{
    struct arena scratch = {.heap = arena->heap};
    struct locations locations = {0};
    struct bytes contents;
    struct error ignored;
    if (open_source(&scratch, source, &contents, &ignored)) {
        const ProtobufCBinaryData file = {contents.size, (uint8_t *)contents.data};
        struct search search = {add_location, arena, source, &locations};
        /* Nothing in the bytes says which it is, and the wrong guess finds nothing. */
        search_message(&search, &onnx__model_proto__descriptor, file, 0);
        search_message(&search, &onnx__tensor_proto__descriptor, file, 0);
    }
    arena_free(&scratch);
    return locations;
}

bool frontend_has_data_at(struct arena *arena, const struct onnx_source *source, const char *path)
{
    const struct locations locations = find_data_locations(arena, source);
    for (int i = 0; i < locations.list.count; i++)
        if (is_same_file(path_join(arena, folder_of(arena, source->path), locations.list.items[i]),
                         path))
            return true;
    return false;
}
