/* Finds the files that a model or a tensor keeps data in. It walks the wire format, and so never
 * touches the weights. */
#include "frontend/files/tensor.h"

#include "frontend/limits.h"

#include <string.h>

struct search {
    struct arena *arena;
    const char *path;
    data_file_visitor visit;
    void *context;
};

static void visit_entry(const struct search *search, ProtobufCBinaryData bytes)
{
    const Onnx__StringStringEntryProto *entry = (const Onnx__StringStringEntryProto *)unpack_part(
        search->arena, &onnx__string_string_entry_proto__descriptor, bytes);
    if (entry && entry->value && strcmp(text_or_empty(entry->key), "location") == 0)
        search->visit(search->context, data_file_path(search->arena, search->path, entry->value));
}

static void search_message(const struct search *search, const ProtobufCMessageDescriptor *type,
                           ProtobufCBinaryData bytes, int depth)
{
    struct wire_field found;
    while (depth <= MAX_MESSAGE_DEPTH && bytes.len > 0 && wire_take(&bytes, &found) == WIRE_SOUND) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, found.number);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        if (strcmp(field->name, "external_data") == 0)
            visit_entry(search, found.bytes);
        else
            search_message(search, field->descriptor, found.bytes, depth + 1);
    }
}

void frontend_visit_data_files(struct arena *arena, const char *path, const uint8_t *bytes,
                               size_t size, data_file_visitor visit, void *context)
{
    const struct search search = {arena, path, visit, context};
    const ProtobufCBinaryData file = {size, (uint8_t *)bytes};
    /* Nothing in the bytes says which it is, and the wrong guess finds nothing. */
    search_message(&search, &onnx__model_proto__descriptor, file, 0);
    search_message(&search, &onnx__tensor_proto__descriptor, file, 0);
}
