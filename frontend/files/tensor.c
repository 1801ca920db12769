#include "frontend/files/tensor.h"

#include "frontend/files/packing.h"

#include <inttypes.h>

/* By TensorProto.DataType, in numbers because an old schema lacks the later ones. A row without a
 * name is a type that clonx has. */
static const struct onnx_type {
    const char *name;
    enum dtype type;
    int bits;
} onnx_types[] = {
    [0] = {.name = "undefined"},
    [1] = {.type = TYPE_F32, .bits = 32},
    [2] = {.type = TYPE_U8, .bits = 8},
    [3] = {.type = TYPE_I8, .bits = 8},
    [4] = {.type = TYPE_U16, .bits = 16},
    [5] = {.type = TYPE_I16, .bits = 16},
    [6] = {.type = TYPE_I32, .bits = 32},
    [7] = {.type = TYPE_I64, .bits = 64},
    [8] = {.name = "string"},
    [9] = {.type = TYPE_BOOL, .bits = 8},
    [10] = {.type = TYPE_F16, .bits = 16},
    [11] = {.type = TYPE_F64, .bits = 64},
    [12] = {.type = TYPE_U32, .bits = 32},
    [13] = {.type = TYPE_U64, .bits = 64},
    [14] = {.name = "complex64", .bits = 64},
    [15] = {.name = "complex128", .bits = 128},
    [16] = {.type = TYPE_BF16, .bits = 16},
    [17] = {.type = TYPE_F8E4M3FN, .bits = 8},
    [18] = {.type = TYPE_F8E4M3FNUZ, .bits = 8},
    [19] = {.type = TYPE_F8E5M2, .bits = 8},
    [20] = {.type = TYPE_F8E5M2FNUZ, .bits = 8},
    [21] = {.type = TYPE_U4, .bits = 4},
    [22] = {.type = TYPE_I4, .bits = 4},
    [23] = {.type = TYPE_F4E2M1, .bits = 4},
    [24] = {.type = TYPE_F8E8M0, .bits = 8},
    [25] = {.type = TYPE_U2, .bits = 2},
    [26] = {.type = TYPE_I2, .bits = 2},
    [27] = {.type = TYPE_F6E2M3, .bits = 6},
    [28] = {.type = TYPE_F6E3M2, .bits = 6},
};

static struct onnx_type find_type(int64_t code)
{
    if (code < 0 || code >= COUNT_OF(onnx_types))
        return (struct onnx_type){.name = "unknown"};
    return onnx_types[code];
}

const char *onnx_type_name(int64_t code)
{
    const struct onnx_type row = find_type(code);
    return row.name ? row.name : dtype_name(row.type);
}

bool dtype_from_onnx(int64_t code, enum dtype *type, struct error *err)
{
    const struct onnx_type row = find_type(code);
    if (row.name)
        return error_set(err,
                         "element type %" PRId64 " (%s) is not supported; use bool, an integer "
                         "or a real float",
                         code, row.name);
    *type = row.type;
    return true;
}

bool count_elements(const int64_t *dims, size_t rank, int64_t *count, struct error *err)
{
    if (rank > MAX_RANK)
        return error_set(err, "rank %zu is over the limit of %d", rank, MAX_RANK);
    /* Zeros are left out, so that an empty tensor's strides are in range too. */
    int64_t span = 1;
    *count = 1;
    for (size_t d = 0; d < rank; d++) {
        if (dims[d] < 0)
            return error_set(err, "dimension %zu is negative (%" PRId64 ")", d, dims[d]);
        if (dims[d] > MAX_ELEMENTS / span)
            return error_set(err, "the tensor is too large: it has over 2^46 elements");
        span *= dims[d] > 0 ? dims[d] : 1;
        *count *= dims[d];
    }
    return true;
}

int64_t tensor_bytes(const Onnx__TensorProto *proto)
{
    struct error ignored;
    int64_t count = 0;
    if (!count_elements(proto->dims, proto->n_dims, &count, &ignored))
        return 0;
    return (count * find_type(proto->data_type).bits + 7) / 8;
}

/* The field that holds a type when there is no raw data. */
struct typed_field {
    void *items;
    size_t count;
    size_t item_size;
};

static struct typed_field find_typed_field(const Onnx__TensorProto *proto, enum dtype type)
{
    switch (type) {
    case TYPE_F32:
        return (struct typed_field){proto->float_data, proto->n_float_data, sizeof(float)};
    case TYPE_F64:
        return (struct typed_field){proto->double_data, proto->n_double_data, sizeof(double)};
    case TYPE_I64:
        return (struct typed_field){proto->int64_data, proto->n_int64_data, sizeof(int64_t)};
    case TYPE_U32:
    case TYPE_U64:
        return (struct typed_field){proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t)};
    default:
        return (struct typed_field){proto->int32_data, proto->n_int32_data, sizeof(int32_t)};
    }
}

/* Narrow types are stored in wider integers: floats as their bits, packed types byte by byte. */
static void *narrow_items(struct arena *arena, struct typed_field field, enum dtype type)
{
    const enum dtype wide = field.item_size == sizeof(int32_t) ? TYPE_I32 : TYPE_U64;
    const enum dtype bits = dtype_size(type) == 1 ? TYPE_U8 : TYPE_U16;
    const enum dtype narrow = dtype_is_float(type) || dtype_bits(type) < 8 ? bits : type;
    void *data = arena_array(arena, field.count, dtype_size(narrow));
    for (int64_t i = 0; i < (int64_t)field.count; i++)
        scalar_store(narrow, data, i, scalar_cast(narrow, wide, scalar_load(wide, field.items, i)));
    return data;
}

/* Unlike the other packed types, a 6-bit float has an integer to itself. */
static void *pack_items(struct arena *arena, struct typed_field field, enum dtype type)
{
    const int32_t *items = field.items;
    void *data = arena_alloc(arena, field.count);
    for (int64_t i = 0; i < (int64_t)field.count; i++)
        scalar_store_packed(type, data, i, scalar_load(type, &(uint8_t){items[i] & 0x3f}, 0));
    return data;
}

static bool decode_data(struct arena *arena, const struct onnx_source *source,
                        const Onnx__TensorProto *proto, enum dtype type, void **data,
                        struct error *err)
{
    const uint64_t size = (uint64_t)tensor_bytes(proto);
    const struct typed_field field = find_typed_field(proto, type);
    if (size > SIZE_MAX / 2)
        return error_set(err, "the tensor is too large for this machine");
    if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        if (proto->raw_data.len > 0 || field.count > 0)
            return error_set(err, "it has both external and inline data; export it again");
        return read_external_data(arena, source, proto, (size_t)size, data, err);
    }
    const bool needs_packing = dtype_bits(type) == 6 && proto->raw_data.len == 0;
    const uint64_t listed =
        needs_packing ? (field.count * 6 + 7) / 8 : field.count * dtype_size(type);
    const uint64_t stored = proto->raw_data.len > 0 ? proto->raw_data.len : listed;
    if (stored != size)
        return error_set(err,
                         "its shape and type need %" PRIu64 " bytes, but it holds %" PRIu64
                         "; export it again",
                         size, stored);
    if (size == 0)
        *data = arena_alloc(arena, 0);
    else if (proto->raw_data.len > 0)
        *data = proto->raw_data.data;
    else if (needs_packing)
        *data = pack_items(arena, field, type);
    else
        *data =
            field.item_size == dtype_size(type) ? field.items : narrow_items(arena, field, type);
    return true;
}

bool tensor_decode(struct arena *arena, const struct onnx_source *source,
                   const Onnx__TensorProto *proto, struct host_tensor *tensor, struct error *err)
{
    int64_t count = 0;
    void *data = NULL;
    *tensor = (struct host_tensor){.name = text_or_empty(proto->name)};
    if (proto->segment)
        return error_set(err, "tensors in segments are not supported; store it whole");
    if (!dtype_from_onnx(proto->data_type, &tensor->type, err) ||
        !count_elements(proto->dims, proto->n_dims, &count, err) ||
        !decode_data(arena, source, proto, tensor->type, &data, err))
        return false;
    tensor->rank = (int)proto->n_dims;
    for (int d = 0; d < tensor->rank; d++)
        tensor->dims[d] = proto->dims[d];
    uint8_t *flags = data;
    for (int64_t i = 0; tensor->type == TYPE_BOOL && i < count; i++)
        flags[i] = flags[i] != 0;
    tensor->data = data;
    return true;
}

struct value *tensor_to_constant(struct graph *g, const struct host_tensor *tensor)
{
    struct shape shape = {.rank = tensor->rank};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = expr_index(g, tensor->dims[d]);
    const void *data = tensor->data ? tensor->data : arena_alloc(g->arena, 0);
    return add_constant(g, tensor->type, &shape, data);
}

bool frontend_read_tensor(struct arena *arena, const char *path, struct host_tensor *tensor,
                          struct error *err)
{
    Onnx__TensorProto *proto = NULL;
    return read_tensor_file(arena, path, &proto, err) &&
           tensor_decode(arena, &(struct onnx_source){.path = path}, proto, tensor, err);
}

const void *frontend_encode_tensor(struct arena *arena, const struct host_tensor *tensor,
                                   size_t *size)
{
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    proto.name = (char *)tensor->name;
    proto.n_dims = (size_t)tensor->rank;
    proto.dims = (int64_t *)tensor->dims;
    proto.has_data_type = true;
    for (int code = 0; code < COUNT_OF(onnx_types); code++)
        if (onnx_types[code].type == tensor->type)
            proto.data_type = code;
    proto.has_raw_data = true;
    proto.raw_data.data = (uint8_t *)tensor->data;
    proto.raw_data.len = (size_t)tensor_bytes(&proto);
    if (tensor->strings)
        store_strings(arena, tensor, &proto);
    uint8_t *bytes = arena_alloc(arena, onnx__tensor_proto__get_packed_size(&proto));
    *size = onnx__tensor_proto__pack(&proto, bytes);
    return bytes;
}
