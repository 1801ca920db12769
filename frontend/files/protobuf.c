#include "frontend/files/protobuf.h"

#include "frontend/files/file_kind.h"
#include "frontend/limits.h"

#include <errno.h>
#include <string.h>

/* Unpacking may take this much memory. A packed varint of one byte becomes eight, but an empty
 * message of two becomes hundreds, and only a hostile file is made of those. */
enum {
    BUDGET_BASE = 128 << 20,
    BUDGET_OF_PART = 64 << 10,
    BUDGET_PER_BYTE = 12
};

struct budget {
    struct arena *arena;
    uint64_t left;
    bool exceeded;
};

static bool check_size(uint64_t size, struct error *err)
{
    if (size == 0)
        return error_set_as(err, ERROR_DAMAGED, "the file is empty; download or export it again");
    return size <= INT32_MAX ||
           error_set_as(err, ERROR_DAMAGED,
                        "the file is over 2 GiB, which is more than ONNX allows; save the "
                        "model with its weights as external data");
}

static bool map_file(struct arena *arena, const char *path, struct bytes *contents,
                     struct error *err)
{
    struct os_status status;
    if (!os_path_status(path, &status))
        return error_set_as(err, ERROR_IO, "cannot open the file: %s; check the path",
                            strerror(errno));
    if (status.kind == OS_FOLDER)
        return error_set_as(err, ERROR_IO, "this is a folder; name the file inside it");
    if (status.kind != OS_REGULAR)
        return error_set_as(err, ERROR_IO,
                            "this is not a regular file; save its contents to one first");
    return check_size(status.size, err) &&
           (file_map(arena, path, contents, &status) ||
            error_set_as(err, ERROR_IO, "cannot open the file: %s; check the path",
                         strerror(errno))) &&
           check_size(contents->size, err);
}

bool open_source(struct arena *arena, const struct onnx_source *source, struct bytes *contents,
                 struct error *err)
{
    *contents = source->contents;
    if (contents->data)
        return check_size(contents->size, err);
    if (source->has_read_files)
        *source->has_read_files = true;
    return map_file(arena, source->path, contents, err);
}

static void *budget_alloc(void *context, size_t size)
{
    struct budget *budget = context;
    const uint64_t cost = (uint64_t)size + sizeof(max_align_t);
    if (cost > budget->left) {
        budget->exceeded = true;
        return NULL;
    }
    budget->left -= cost;
    return arena_alloc(budget->arena, size);
}

static void budget_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static void explain_failure(const struct bytes *file, enum wire_state state, const char *noun,
                            struct error *err)
{
    const char *foreign = describe_foreign_file(file->data, file->size);
    /* Models and tensors both begin with field 1, a varint. */
    const bool begins_well = file->data[0] == 0x08;
    if (foreign)
        error_format(err, "not an ONNX %s: it is %s", noun, foreign);
    else if (state == WIRE_TOO_DEEP)
        error_format(err, "the %s is nested too deeply to be real; export it again", noun);
    else if (state == WIRE_TOO_MANY_NODES)
        error_format(err, "the %s has more than %d nodes; split it", noun, MAX_NODES);
    else if (state == WIRE_NUL_IN_NAME)
        error_format(err, "a name in the %s contains a NUL character; rename it", noun);
    else if (state != WIRE_MALFORMED && begins_well)
        error_format(err,
                     "the file is truncated: it ends after %zu bytes, before the %s does; "
                     "download or export it again",
                     file->size, noun);
    else
        error_format(err, "not an ONNX %s, or a damaged one; download or export it again", noun);
}

/* Many files that are neither parse as a model or a tensor with no known fields. */
static bool is_complete(const ProtobufCMessage *message)
{
    if (message->descriptor == &onnx__model_proto__descriptor)
        return ((const Onnx__ModelProto *)message)->graph != NULL;
    return ((const Onnx__TensorProto *)message)->has_data_type;
}

static ProtobufCMessage *unpack(struct arena *arena, const struct bytes *file,
                                const ProtobufCMessageDescriptor *type, struct error *err)
{
    const char *noun = type == &onnx__model_proto__descriptor ? "model" : "tensor";
    struct budget budget = {arena, BUDGET_BASE + (uint64_t)file->size * BUDGET_PER_BYTE, false};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};
    enum wire_state state = wire_scan(type, file->data, file->size);
    if (state == WIRE_SOUND) {
        ProtobufCMessage *message =
            protobuf_c_message_unpack(type, &allocator, file->size, file->data);
        if (message && is_complete(message))
            return message;
        state = WIRE_MALFORMED;
    }
    if (budget.exceeded)
        error_format(err, "the %s has too many parts for its size to be real; export it again",
                     noun);
    else
        explain_failure(file, state, noun, err);
    err->kind = ERROR_DAMAGED;
    return NULL;
}

static ProtobufCMessage *read_message(struct arena *arena, const struct onnx_source *source,
                                      const ProtobufCMessageDescriptor *type, struct error *err)
{
    struct arena scratch = {.heap = arena->heap};
    struct bytes file;
    ProtobufCMessage *message =
        open_source(&scratch, source, &file, err) ? unpack(arena, &file, type, err) : NULL;
    arena_free(&scratch);
    return message;
}

bool read_model(struct arena *arena, const struct onnx_source *source, Onnx__ModelProto **model,
                struct error *err)
{
    *model = (Onnx__ModelProto *)read_message(arena, source, &onnx__model_proto__descriptor, err);
    return *model != NULL && tidy_constants(arena, source, *model, err);
}

bool read_tensor_file(struct arena *arena, const char *path, Onnx__TensorProto **tensor,
                      struct error *err)
{
    *tensor = (Onnx__TensorProto *)read_message(arena, &(struct onnx_source){.path = path},
                                                &onnx__tensor_proto__descriptor, err);
    return *tensor != NULL;
}

ProtobufCMessage *unpack_part(struct arena *arena, const ProtobufCMessageDescriptor *type,
                              ProtobufCBinaryData bytes)
{
    struct budget budget = {arena, BUDGET_OF_PART + (uint64_t)bytes.len * BUDGET_PER_BYTE, false};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};
    if (wire_scan(type, bytes.data, bytes.len) != WIRE_SOUND)
        return NULL;
    return protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
}

const char *bytes_to_text(struct arena *arena, ProtobufCBinaryData bytes)
{
    return bytes.len > 0 ? arena_printf(arena, "%.*s", (int)bytes.len, (const char *)bytes.data)
                         : "";
}

/* An unknown field's data begins with its length. */
static bool unknown_payload(const ProtobufCMessageUnknownField *field, uint32_t number,
                            ProtobufCBinaryData *payload)
{
    if (field->tag != number || field->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return false;
    size_t prefix = 1;
    while (field->data[prefix - 1] >= 0x80)
        prefix++;
    *payload = (ProtobufCBinaryData){field->len - prefix, field->data + prefix};
    return true;
}

static const void *member(const ProtobufCMessage *message, unsigned offset)
{
    return (const char *)message + offset;
}

const char *newer_text(struct arena *arena, const ProtobufCMessage *message, uint32_t number)
{
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    if (known)
        return text_or_empty(*(char *const *)member(message, known->offset));
    ProtobufCBinaryData text = {0};
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        unknown_payload(&message->unknown_fields[i], number, &text);
    return bytes_to_text(arena, text);
}

bool newer_messages(struct arena *arena, const ProtobufCMessage *message, uint32_t number,
                    const ProtobufCMessageDescriptor *type, struct message_list *list)
{
    const ProtobufCFieldDescriptor *known =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    if (known) {
        list->items = *(ProtobufCMessage * *const *)member(message, known->offset);
        list->count = (int)*(const size_t *)member(message, known->quantifier_offset);
        return true;
    }
    for (unsigned i = 0; i < message->n_unknown_fields; i++) {
        ProtobufCBinaryData payload;
        if (!unknown_payload(&message->unknown_fields[i], number, &payload))
            continue;
        ProtobufCMessage *item = unpack_part(arena, type, payload);
        if (!item)
            return false;
        list_push(arena, list, item);
    }
    return true;
}
