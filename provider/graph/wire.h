/* Protobuf's wire format, and the fields of onnx.proto that the provider uses. */
#ifndef PROVIDER_GRAPH_WIRE_H
#define PROVIDER_GRAPH_WIRE_H

#include "provider/support/scope.h"

/* clang-format off */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_ATTRIBUTE = 5,
       NODE_DOMAIN = 7 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_FLOAT = 2, ATTRIBUTE_INT = 3, ATTRIBUTE_STRING = 4,
       ATTRIBUTE_TENSOR = 5, ATTRIBUTE_GRAPH = 6, ATTRIBUTE_FLOATS = 7, ATTRIBUTE_INTS = 8,
       ATTRIBUTE_STRINGS = 9, ATTRIBUTE_TYPE = 20 };
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_FLOAT_DATA = 4, TENSOR_NAME = 8, TENSOR_RAW_DATA = 9,
       TENSOR_EXTERNAL_DATA = 13, TENSOR_DATA_LOCATION = 14 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1 };
enum { TYPE_ELEMENT = 1, TYPE_SHAPE = 2 }; /* of a tensor type */
enum { SHAPE_DIM = 1 };
enum { DIM_VALUE = 1, DIM_NAME = 2 };
/* clang-format on */

/* A larger tensor is written as external data. */
enum {
    MOST_INLINE_BYTES = 1024
};

/* Start with only `scope` set. */
struct wire {
    const struct scope *scope;
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Appends fields that are encoded already. */
void wire_append(struct wire *w, const void *data, size_t bytes);
void wire_integer(struct wire *w, int field, int64_t value);
void wire_float(struct wire *w, int field, float value);
void wire_bytes(struct wire *w, int field, const void *data, size_t bytes);
void wire_text(struct wire *w, int field, const char *text);

/* What is written between these two is a nested message. */
size_t wire_open(struct wire *w, int field);
void wire_close(struct wire *w, size_t opened);

struct wire_bytes {
    const uint8_t *data;
    size_t size;
};

/* Takes fields off the front of a message, up to and with the next that holds bytes or a message.
 * Returns that one's number, or 0 at the end and where the message is malformed. */
int wire_next(struct wire_bytes *message, struct wire_bytes *contents);

#endif
