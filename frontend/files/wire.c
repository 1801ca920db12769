/* Walks protobuf's wire format without unpacking it. */
#include "frontend/files/protobuf.h"

#include "frontend/limits.h"

#include <string.h>

enum {
    KIND_VARINT = 0,
    KIND_FIXED64 = 1,
    KIND_BYTES = 2,
    KIND_FIXED32 = 5
};

static enum wire_state read_varint(ProtobufCBinaryData *in, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (in->len == 0)
            return WIRE_TRUNCATED;
        const uint8_t byte = *in->data++;
        in->len--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return WIRE_SOUND;
    }
    return WIRE_MALFORMED;
}

/* Leaves `in` at a field's payload; a varint has none. */
static enum wire_state read_payload_size(ProtobufCBinaryData *in, uint64_t kind, uint64_t *size)
{
    uint64_t skipped = 0;
    *size = 0;
    switch (kind) {
    case KIND_VARINT:
        return read_varint(in, &skipped);
    case KIND_BYTES:
        return read_varint(in, size);
    case KIND_FIXED64:
        *size = 8;
        return WIRE_SOUND;
    case KIND_FIXED32:
        *size = 4;
        return WIRE_SOUND;
    default:
        return WIRE_MALFORMED;
    }
}

enum wire_state wire_take(ProtobufCBinaryData *message, struct wire_field *field)
{
    uint64_t tag = 0;
    uint64_t size = 0;
    *field = (struct wire_field){0};
    enum wire_state state = read_varint(message, &tag);
    if (state != WIRE_SOUND)
        return state;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return WIRE_MALFORMED;
    state = read_payload_size(message, tag & 7, &size);
    if (state != WIRE_SOUND)
        return state;
    field->number = (uint32_t)(tag >> 3);
    if (size > message->len)
        return WIRE_TRUNCATED;
    field->bytes = (ProtobufCBinaryData){(tag & 7) == KIND_BYTES ? (size_t)size : 0, message->data};
    *message = (ProtobufCBinaryData){message->len - (size_t)size, message->data + size};
    return WIRE_SOUND;
}

/* protobuf-c cuts a string at a NUL, which would make two names one. Prose may have them. */
static bool is_name(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_STRING && strcmp(field->name, "doc_string") != 0 &&
           strcmp(field->name, "value") != 0;
}

static enum wire_state scan_message(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData in,
                                    int depth, int *nodes)
{
    *nodes += type == &onnx__node_proto__descriptor;
    if (*nodes > MAX_NODES)
        return WIRE_TOO_MANY_NODES;
    enum wire_state state = depth > MAX_MESSAGE_DEPTH ? WIRE_TOO_DEEP : WIRE_SOUND;
    while (state == WIRE_SOUND && in.len > 0) {
        struct wire_field found;
        state = wire_take(&in, &found);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, found.number);
        /* Only the outermost message can be cut short, and not in a field that it cannot have. */
        if (state != WIRE_SOUND)
            return depth > 0 || (found.number && !field) ? WIRE_MALFORMED : state;
        if (field && is_name(field) && memchr(found.bytes.data, 0, found.bytes.len))
            return WIRE_NUL_IN_NAME;
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
            state = scan_message(field->descriptor, found.bytes, depth + 1, nodes);
    }
    return state;
}

enum wire_state wire_scan(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size)
{
    int nodes = 0;
    return scan_message(type, (ProtobufCBinaryData){size, (uint8_t *)bytes}, 0, &nodes);
}
