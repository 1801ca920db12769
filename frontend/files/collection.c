/* Reads SequenceProto and OptionalProto files. They are not in the model's schema, and the few
 * fields that matter are the same in both, so those are read by number. */
#include "frontend/files/tensor.h"

enum {
    FIELD_NAME = 1,
    FIELD_ELEMENT_TYPE = 2,
    FIELD_TENSOR = 3,
    FIELD_SEQUENCE = 5,
    LAST_FIELD = 7
};

struct decoder {
    struct arena *arena;
    const char *path;
    struct host_collection *collection;
    struct error *err;
};

static bool add_tensor(const struct decoder *decoder, ProtobufCBinaryData bytes)
{
    const Onnx__TensorProto *proto = (const Onnx__TensorProto *)unpack_part(
        decoder->arena, &onnx__tensor_proto__descriptor, bytes);
    struct host_tensor tensor;
    if (!proto)
        return error_set(decoder->err, "one of its tensors is damaged");
    if (!tensor_decode(decoder->arena, &(struct onnx_source){.path = decoder->path}, proto, &tensor,
                       decoder->err))
        return false;
    list_push(decoder->arena, &decoder->collection->tensors, tensor);
    return true;
}

static bool decode_fields(const struct decoder *decoder, ProtobufCBinaryData bytes,
                          bool is_optional)
{
    struct host_collection *collection = decoder->collection;
    collection->is_sequence = !is_optional;
    bool ok = true;
    while (ok && bytes.len > 0) {
        struct wire_field field;
        if (wire_take(&bytes, &field) != WIRE_SOUND || field.number > LAST_FIELD)
            return error_set(decoder->err, "not an ONNX %s, or a damaged one",
                             is_optional ? "optional" : "sequence");
        if (field.number == FIELD_TENSOR)
            ok = add_tensor(decoder, field.bytes);
        else if (field.number == FIELD_SEQUENCE && is_optional)
            ok = decode_fields(decoder, field.bytes, false);
        else if (field.number != FIELD_NAME && field.number != FIELD_ELEMENT_TYPE)
            ok = error_set(decoder->err,
                           "only sequences and optionals of dense tensors are supported");
    }
    collection->is_absent = !collection->is_sequence && collection->tensors.count == 0;
    return ok;
}

bool frontend_decode_collection(struct arena *arena, const char *path, const uint8_t *bytes,
                                size_t size, bool is_optional, struct host_collection *collection,
                                struct error *err)
{
    const struct decoder decoder = {arena, path, collection, err};
    *collection = (struct host_collection){0};
    return decode_fields(&decoder, (ProtobufCBinaryData){size, (uint8_t *)bytes}, is_optional);
}
