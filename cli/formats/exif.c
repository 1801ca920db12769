#include "cli/formats/exif.h"

enum {
    JPEG_MARKER = 0xff,
    JPEG_START_OF_SCAN = 0xda,
    JPEG_EXIF = 0xe1,
    JPEG_EXIF_PREFIX = 6,
    PNG_MAGIC_BYTES = 8,
    PNG_CHUNK_FRAME = 12, /* the length and the type before its data, and a checksum after */
    TIFF_ENTRY_BYTES = 12,
    TIFF_ORIENTATION = 0x112
};

/* Empty past the end. */
static struct bytes skip(struct bytes from, size_t count)
{
    return count < from.size ? (struct bytes){from.data + count, from.size - count}
                             : (struct bytes){0};
}

/* 0 past the end. */
static size_t number_at(struct bytes from, size_t offset, size_t size, bool is_big_endian)
{
    from = skip(from, offset);
    size_t number = 0;
    for (size_t i = 0; size <= from.size && i < size; i++)
        number = number << 8 | from.data[is_big_endian ? i : size - 1 - i];
    return number;
}

static struct bytes find_in_jpeg(struct bytes file)
{
    struct bytes rest = skip(file, 2);
    while (rest.size > 1 && rest.data[0] == JPEG_MARKER && rest.data[1] != JPEG_START_OF_SCAN) {
        if (rest.data[1] == JPEG_EXIF && bytes_start_with(skip(rest, 4), "Exif"))
            return skip(rest, 4 + JPEG_EXIF_PREFIX);
        const bool is_padding = rest.data[1] == JPEG_MARKER;
        rest = skip(rest, is_padding ? 1 : 2 + number_at(rest, 2, 2, true));
    }
    return (struct bytes){0};
}

static struct bytes find_in_png(struct bytes file)
{
    struct bytes rest = skip(file, PNG_MAGIC_BYTES);
    while (rest.size > 0 && !bytes_start_with(skip(rest, 4), "eXIf"))
        rest = skip(rest, PNG_CHUNK_FRAME + number_at(rest, 0, 4, true));
    return skip(rest, 8);
}

static size_t find_orientation(struct bytes tiff)
{
    const bool is_big_endian = bytes_start_with(tiff, "MM");
    const struct bytes directory = skip(tiff, number_at(tiff, 4, 4, is_big_endian));
    for (size_t i = 0; i < number_at(directory, 0, 2, is_big_endian); i++) {
        const struct bytes entry = skip(directory, 2 + i * TIFF_ENTRY_BYTES);
        if (number_at(entry, 0, 2, is_big_endian) == TIFF_ORIENTATION)
            return number_at(entry, 8, 2, is_big_endian);
    }
    return 0;
}

struct orientation exif_orientation(struct bytes file)
{
    static const struct orientation by_code[] = {
        [2] = {.mirrors_x = true},
        [3] = {.mirrors_x = true, .mirrors_y = true},
        [4] = {.mirrors_y = true},
        [5] = {.transposes = true},
        [6] = {.mirrors_y = true, .transposes = true},
        [7] = {.mirrors_x = true, .mirrors_y = true, .transposes = true},
        [8] = {.mirrors_x = true, .transposes = true},
    };
    size_t code = 0;
    if (bytes_start_with(file, "\377\330"))
        code = find_orientation(find_in_jpeg(file));
    else if (bytes_start_with(file, "\211PNG"))
        code = find_orientation(find_in_png(file));
    return by_code[code < (size_t)COUNT_OF(by_code) ? code : 0];
}
