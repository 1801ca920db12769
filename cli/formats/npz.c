#include "cli/formats/npz.h"

#include <limits.h>
#include <stb/stb_image.h>
#include <string.h>

/* Offsets in the three kinds of record, and their sizes without what has a length of its own. */
enum {
    END_COUNT = 10,
    END_DIRECTORY = 16,
    END_BYTES = 22,

    ENTRY_METHOD = 10,
    ENTRY_CRC = 16,
    ENTRY_PACKED = 20,
    ENTRY_UNPACKED = 24,
    ENTRY_LENGTHS = 28, /* of the name, the extra field and the comment */
    ENTRY_HEADER = 42,
    ENTRY_BYTES = 46,

    HEADER_LENGTHS = 26, /* of the name and the extra field */
    HEADER_BYTES = 30
};

enum {
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    MOST_INFLATION = 1032
};

static size_t read_16(const uint8_t *at)
{
    return at[0] | (size_t)at[1] << 8;
}

static size_t read_32(const uint8_t *at)
{
    return read_16(at) | read_16(at + 2) << 16;
}

/* NULL if the file does not hold that much there. */
static const uint8_t *span(struct bytes file, size_t offset, size_t size)
{
    return offset <= file.size && size <= file.size - offset ? file.data + offset : NULL;
}

static bool damaged(struct error *err)
{
    return error_set(err, "the archive is truncated or damaged; save it again with numpy.savez");
}

static const uint8_t *find_end_record(struct bytes file)
{
    for (size_t end = file.size; end >= END_BYTES; end--)
        if (memcmp(file.data + end - END_BYTES, "PK\5\6", 4) == 0)
            return file.data + end - END_BYTES;
    return NULL;
}

static uint32_t crc_of(struct bytes contents)
{
    uint32_t table[256];
    for (uint32_t byte = 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < contents.size; i++)
        crc = crc >> 8 ^ table[(crc ^ contents.data[i]) & 0xff];
    return ~crc;
}

static bool inflate(struct arena *arena, struct bytes file, struct bytes *member, size_t size)
{
    if (size > INT_MAX || size / MOST_INFLATION > member->size)
        return false;
    char *unpacked = arena_alloc(arena, size);
    /* stb reads ahead, so it gets what follows the stream too. */
    const int available = (int)(file.data + file.size - member->data);
    const int got = stbi_zlib_decode_noheader_buffer(unpacked, (int)size,
                                                     (const char *)member->data, available);
    *member = (struct bytes){(const uint8_t *)unpacked, size};
    return got == (int)size;
}

static bool read_member(struct arena *arena, struct bytes file, const uint8_t *entry,
                        struct bytes *member)
{
    const size_t offset = read_32(entry + ENTRY_HEADER);
    const uint8_t *header = span(file, offset, HEADER_BYTES);
    if (!header)
        return false;
    const size_t extras = read_16(header + HEADER_LENGTHS) + read_16(header + HEADER_LENGTHS + 2);
    member->size = read_32(entry + ENTRY_PACKED);
    member->data = span(file, offset + HEADER_BYTES + extras, member->size);
    const size_t method = read_16(entry + ENTRY_METHOD);
    if (!member->data || (method != METHOD_STORED && method != METHOD_DEFLATED))
        return false;
    if (method == METHOD_DEFLATED && !inflate(arena, file, member, read_32(entry + ENTRY_UNPACKED)))
        return false;
    return crc_of(*member) == read_32(entry + ENTRY_CRC);
}

/* Moves `offset` on to the next entry. */
static bool read_entry(struct arena *arena, struct bytes file, size_t *offset,
                       struct npz_array *array, struct error *err)
{
    const uint8_t *entry = span(file, *offset, ENTRY_BYTES);
    if (!entry || memcmp(entry, "PK\1\2", 4) != 0)
        return damaged(err);
    const size_t length = read_16(entry + ENTRY_LENGTHS);
    if (!span(file, *offset + ENTRY_BYTES, length))
        return damaged(err);
    *offset += ENTRY_BYTES + length + read_16(entry + ENTRY_LENGTHS + 2) +
               read_16(entry + ENTRY_LENGTHS + 4);
    char *name = arena_alloc(arena, length + 1);
    memcpy(name, entry + ENTRY_BYTES, length);
    if (!has_extension(name, ".npy"))
        return error_set(err, "this is a PyTorch file, or another zip archive that is no .npz; "
                              "save the arrays with numpy.savez");
    *strrchr(name, '.') = '\0';
    array->name = name;
    return read_member(arena, file, entry, &array->npy) || damaged(err);
}

bool npz_unpack(struct arena *arena, struct bytes file, struct npz_list *arrays, struct error *err)
{
    if (file.size > INT_MAX)
        return error_set(err, "the archive is over 2 GB; save each array with numpy.save");
    const uint8_t *end = find_end_record(file);
    if (!end || read_16(end + END_COUNT) == 0)
        return damaged(err);
    size_t offset = read_32(end + END_DIRECTORY);
    *arrays = (struct npz_list){0};
    for (size_t i = 0; i < read_16(end + END_COUNT); i++) {
        struct npz_array array;
        if (!read_entry(arena, file, &offset, &array, err))
            return false;
        list_push(arena, arrays, array);
    }
    /* The count has 16 bits, and stops at their largest number. */
    const uint8_t *next = span(file, offset, 4);
    return !next || memcmp(next, "PK\1\2", 4) != 0 ||
           error_set(err, "the archive holds over 65,535 arrays; save them in several");
}
