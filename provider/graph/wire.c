#include "provider/graph/wire.h"

enum {
    KIND_VARINT = 0,
    KIND_FIXED64 = 1,
    KIND_BYTES = 2,
    KIND_FIXED32 = 5,
    /* A nested message's length is padded to this, so that it can be filled in afterwards. */
    LENGTH_BYTES = 5
};

void wire_append(struct wire *w, const void *data, size_t bytes)
{
    if (bytes == 0)
        return;
    if (bytes > w->capacity - w->size) {
        w->capacity = 2 * (w->size + bytes) + 256;
        uint8_t *larger = NEW(w->scope, uint8_t, w->capacity);
        w->data = w->size > 0 ? memcpy(larger, w->data, w->size) : larger;
    }
    memcpy(w->data + w->size, data, bytes);
    w->size += bytes;
}

static void put_varint(struct wire *w, uint64_t value)
{
    uint8_t bytes[10];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    wire_append(w, bytes, count);
}

static void put_tag(struct wire *w, int field, int kind)
{
    put_varint(w, (uint64_t)field << 3 | (uint64_t)kind);
}

void wire_integer(struct wire *w, int field, int64_t value)
{
    put_tag(w, field, KIND_VARINT);
    put_varint(w, (uint64_t)value);
}

void wire_float(struct wire *w, int field, float value)
{
    put_tag(w, field, KIND_FIXED32);
    wire_append(w, &value, sizeof value);
}

void wire_bytes(struct wire *w, int field, const void *data, size_t bytes)
{
    put_tag(w, field, KIND_BYTES);
    put_varint(w, bytes);
    wire_append(w, data, bytes);
}

void wire_text(struct wire *w, int field, const char *text)
{
    wire_bytes(w, field, text, strlen(text));
}

size_t wire_open(struct wire *w, int field)
{
    put_tag(w, field, KIND_BYTES);
    wire_append(w, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
    return w->size;
}

void wire_close(struct wire *w, size_t opened)
{
    uint64_t length = w->size - opened;
    for (size_t i = LENGTH_BYTES; i > 0; i--, length >>= 7)
        w->data[opened - i] = (uint8_t)((length & 0x7f) | (i > 1 ? 0x80 : 0));
}

static bool take_varint(struct wire_bytes *from, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; from->size > 0 && shift < 64; shift += 7) {
        const uint8_t byte = *from->data++;
        from->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

int wire_next(struct wire_bytes *message, struct wire_bytes *contents)
{
    for (uint64_t tag; take_varint(message, &tag) && tag <= UINT32_MAX;) {
        const int kind = (int)(tag & 7);
        uint64_t size = kind == KIND_FIXED32 ? 4 : 8;
        if (kind != KIND_FIXED32 && kind != KIND_FIXED64 && !take_varint(message, &size))
            return 0;
        if (kind == KIND_VARINT)
            continue;
        if (size > message->size)
            return 0;
        *contents = (struct wire_bytes){message->data, (size_t)size};
        *message = (struct wire_bytes){message->data + size, message->size - (size_t)size};
        if (kind == KIND_BYTES)
            return (int)(tag >> 3);
    }
    return 0;
}
