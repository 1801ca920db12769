/* Finds the files that a model or a tensor keeps data in. It walks the wire format, and so never
 * touches the weights. */
#include "frontend/files/tensor.h"

#include "frontend/limits.h"

#include <string.h>

static void add_location(struct arena *arena, ProtobufCBinaryData bytes,
                         struct locations *locations)
{
    const Onnx__StringStringEntryProto *entry = (const Onnx__StringStringEntryProto *)unpack_part(
        arena, &onnx__string_string_entry_proto__descriptor, bytes);
    if (!entry || !entry->value || strcmp(text_or_empty(entry->key), "location") != 0 ||
        names_find(&locations->seen, entry->value))
        return;
    names_set(arena, &locations->seen, entry->value, entry->value);
    list_push(arena, &locations->list, entry->value);
}

static void search_message(struct arena *arena, const ProtobufCMessageDescriptor *type,
                           ProtobufCBinaryData bytes, int depth, struct locations *locations)
{
    struct wire_field found;
    while (depth <= MAX_MESSAGE_DEPTH && bytes.len > 0 && wire_take(&bytes, &found) == WIRE_SOUND) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, found.number);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        if (strcmp(field->name, "external_data") == 0)
            add_location(arena, found.bytes, locations);
        else
            search_message(arena, field->descriptor, found.bytes, depth + 1, locations);
    }
}

struct locations find_data_locations(struct arena *arena, const struct onnx_source *source)
{
    struct arena scratch = {.heap = arena->heap};
    struct locations locations = {0};
    struct bytes contents;
    struct error ignored;
    if (open_source(&scratch, source, &contents, &ignored)) {
        const ProtobufCBinaryData file = {contents.size, (uint8_t *)contents.data};
        /* Nothing in the bytes says which it is, and the wrong guess finds nothing. */
        search_message(arena, &onnx__model_proto__descriptor, file, 0, &locations);
        search_message(arena, &onnx__tensor_proto__descriptor, file, 0, &locations);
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
