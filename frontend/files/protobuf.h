/* Unpacks a protobuf file that may be damaged or malicious. */
#ifndef FRONTEND_FILES_PROTOBUF_H
#define FRONTEND_FILES_PROTOBUF_H

#include "frontend/frontend.h"
#include "frontend/onnx.pb-c.h"

enum wire_state {
    WIRE_SOUND,
    WIRE_TRUNCATED,
    WIRE_MALFORMED,
    WIRE_TOO_DEEP,
    WIRE_TOO_MANY_NODES,
    WIRE_NUL_IN_NAME
};

/* Finds what protobuf-c would crash on, misread, or refuse without a reason. */
enum wire_state wire_scan(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                          size_t size);

/* One field of a message that no schema describes. */
struct wire_field {
    uint32_t number;
    ProtobufCBinaryData bytes; /* empty unless it has a length */
};

/* Takes the first field off the front of `message`. If its bytes are cut short, it still has its
 * number, which is 0 after any other failure. */
enum wire_state wire_take(ProtobufCBinaryData *message, struct wire_field *field);

struct message_list LIST_OF(ProtobufCMessage *);

/* NULL if the bytes are no such message. */
ProtobufCMessage *unpack_part(struct arena *arena, const ProtobufCMessageDescriptor *type,
                              ProtobufCBinaryData bytes);
const char *bytes_to_text(struct arena *arena, ProtobufCBinaryData bytes);
/* These read a string and a repeated message by field number, for fields that may be newer than the
 * schema that clonx was built with. */
const char *newer_text(struct arena *arena, const ProtobufCMessage *message, uint32_t number);
bool newer_messages(struct arena *arena, const ProtobufCMessage *message, uint32_t number,
                    const ProtobufCMessageDescriptor *type, struct message_list *list);

/* The source's bytes. A file is mapped for as long as the arena lives. */
bool open_source(struct arena *arena, const struct onnx_source *source, struct bytes *contents,
                 struct error *err);
/* The results live in the arena and hold no reference to the source. A model has a graph. */
bool read_model(struct arena *arena, const struct onnx_source *source, Onnx__ModelProto **model,
                struct error *err);
bool read_tensor_file(struct arena *arena, const char *path, Onnx__TensorProto **tensor,
                      struct error *err);
/* Makes every sparse constant dense, and drops a constant that only repeats an earlier one of its
 * name. So nothing else needs to know of either. The source is for external data. */
bool tidy_constants(struct arena *arena, const struct onnx_source *source, Onnx__ModelProto *model,
                    struct error *err);

/* protobuf-c leaves absent strings NULL. */
static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

#endif
