/* Reads and writes tensors of strings, which clonx holds as indices into a list of labels. */
#include "frontend/files/tensor.h"

#include <string.h>

bool frontend_read_strings(struct arena *arena, const char *path, struct host_tensor *tensor)
{
    struct error ignored;
    Onnx__TensorProto *proto = NULL;
    int64_t count = 0;
    if (!read_tensor_file(arena, path, &proto, &ignored) ||
        proto->data_type != ONNX__TENSOR_PROTO__DATA_TYPE__STRING ||
        !count_elements(proto->dims, proto->n_dims, &count, &ignored) ||
        (uint64_t)count != proto->n_string_data)
        return false;
    const char **texts = arena_array(arena, (size_t)count, sizeof *texts);
    int64_t *positions = arena_array(arena, (size_t)count, sizeof *positions);
    for (int64_t i = 0; i < count; i++) {
        texts[i] = bytes_to_text(arena, proto->string_data[i]);
        positions[i] = i;
    }
    const struct labels labels = {.kind = LABELS_OF_ELEMENTS, .count = (int)count, .texts = texts};
    *tensor = (struct host_tensor){.name = text_or_empty(proto->name),
                                   .type = TYPE_I64,
                                   .rank = (int)proto->n_dims,
                                   .data = positions,
                                   .strings = arena_copy(arena, &labels, sizeof labels)};
    for (int d = 0; d < tensor->rank; d++)
        tensor->dims[d] = proto->dims[d];
    return true;
}

void store_strings(struct arena *arena, const struct host_tensor *tensor, Onnx__TensorProto *proto)
{
    proto->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__STRING;
    proto->n_string_data = (size_t)tensor_count(tensor);
    proto->string_data = arena_array(arena, proto->n_string_data, sizeof *proto->string_data);
    for (size_t i = 0; i < proto->n_string_data; i++) {
        const char *text = tensor_string(tensor, (int64_t)i);
        proto->string_data[i] = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    }
    proto->has_raw_data = false;
}
