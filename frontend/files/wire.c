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

struct cursor {
    const uint8_t *next;
    size_t left;
};

struct progress {
    int depth;
    int nodes;
};

static enum wire_state read_varint(struct cursor *in, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        if (in->left == 0)
            return WIRE_TRUNCATED;
        const uint8_t byte = *in->next++;
        in->left--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return WIRE_SOUND;
    }
    return WIRE_MALFORMED;
}

/* Leaves the cursor at a field's payload; a varint has none. */
static enum wire_state read_payload_size(struct cursor *in, uint64_t kind, uint64_t *size)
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

/* protobuf-c cuts a string at a NUL, which would make two names one. Prose may have them. */
static bool is_name(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_STRING && strcmp(field->name, "doc_string") != 0 &&
           strcmp(field->name, "value") != 0;
}

static enum wire_state scan_message(const ProtobufCMessageDescriptor *type, struct cursor in,
                                    struct progress *progress);

static enum wire_state scan_payload(const ProtobufCFieldDescriptor *field, struct cursor payload,
                                    struct progress *progress)
{
    if (is_name(field) && memchr(payload.next, 0, payload.left))
        return WIRE_NUL_IN_NAME;
    if (field->type != PROTOBUF_C_TYPE_MESSAGE)
        return WIRE_SOUND;
    const enum wire_state state = scan_message(field->descriptor, payload, progress);
    return state == WIRE_TRUNCATED ? WIRE_MALFORMED : state;
}

static enum wire_state scan_field(const ProtobufCMessageDescriptor *type, struct cursor *in,
                                  struct progress *progress)
{
    uint64_t tag = 0;
    uint64_t size = 0;
    enum wire_state state = read_varint(in, &tag);
    if (state != WIRE_SOUND)
        return state;
    if (tag >> 3 == 0 || tag > UINT32_MAX)
        return WIRE_MALFORMED;
    state = read_payload_size(in, tag & 7, &size);
    if (state != WIRE_SOUND)
        return state;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, (unsigned)(tag >> 3));
    if (size > in->left)
        return field ? WIRE_TRUNCATED : WIRE_MALFORMED;
    const struct cursor payload = {in->next, (size_t)size};
    in->next += size;
    in->left -= size;
    return field && (tag & 7) == KIND_BYTES ? scan_payload(field, payload, progress) : WIRE_SOUND;
}

static enum wire_state scan_message(const ProtobufCMessageDescriptor *type, struct cursor in,
                                    struct progress *progress)
{
    progress->nodes += type == &onnx__node_proto__descriptor;
    if (progress->nodes > MAX_NODES)
        return WIRE_TOO_MANY_NODES;
    enum wire_state state = progress->depth > MAX_MESSAGE_DEPTH ? WIRE_TOO_DEEP : WIRE_SOUND;
    progress->depth++;
    while (state == WIRE_SOUND && in.left > 0)
        state = scan_field(type, &in, progress);
    progress->depth--;
    return state;
}

enum wire_state wire_scan(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size)
{
    return scan_message(type, (struct cursor){bytes, size}, &(struct progress){0});
}

enum wire_state wire_take(ProtobufCBinaryData *message, struct wire_field *field)
{
    struct cursor in = {message->data, message->len};
    uint64_t tag = 0;
    uint64_t size = 0;
    *field = (struct wire_field){0};
    enum wire_state state = read_varint(&in, &tag);
    if (state == WIRE_SOUND)
        state = (tag & 7) == KIND_VARINT ? read_varint(&in, &field->varint)
                                         : read_payload_size(&in, tag & 7, &size);
    if (state != WIRE_SOUND || size > in.left)
        return state == WIRE_SOUND ? WIRE_TRUNCATED : state;
    field->number = (uint32_t)(tag >> 3);
    field->bytes = (ProtobufCBinaryData){(size_t)size, (uint8_t *)in.next};
    *message = (ProtobufCBinaryData){in.left - (size_t)size, (uint8_t *)in.next + size};
    return WIRE_SOUND;
}
