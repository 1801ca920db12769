/* Unpacks a protobuf file that nobody has vouched for. */
#ifndef FRONTEND_PROTOBUF_H
#define FRONTEND_PROTOBUF_H

#include "frontend/onnx.pb-c.h"
#include "ir/error.h"

enum wire_state {
    WIRE_SOUND,
    WIRE_TRUNCATED,
    WIRE_MALFORMED,
    WIRE_TOO_DEEP,
    WIRE_NUL_IN_NAME
};

/* Finds what protobuf-c would crash on, misread, or refuse without a reason. */
enum wire_state wire_scan(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                          size_t size);

/* The results live in the arena and hold no reference to the file. A model has a graph. */
bool read_model_file(struct arena *arena, const char *path, Onnx__ModelProto **model,
                     struct error *err);
bool read_tensor_file(struct arena *arena, const char *path, Onnx__TensorProto **tensor,
                      struct error *err);

/* protobuf-c leaves absent strings NULL. */
static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

#endif
