#include "frontend/files/file_kind.h"

#include "base/arena.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

enum {
    SAMPLED_BYTES = 256
};

#define PICKLE "a PyTorch checkpoint or other pickle; export the model with torch.onnx.export"
#define PICTURE "a picture; give the model first, and then its inputs"

struct signature {
    size_t offset;
    const char *magic;
    const char *description;
};

static const struct signature archives[] = {
    {0, "\37\213", "compressed with gzip; unpack it first"},
    {0, "\3757zXZ", "compressed with xz; unpack it first"},
    {0, "\50\265\57\375", "compressed with zstd; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
};

static const struct signature other_kinds[] = {
    {0, "\211CLONX\r\n", "a clonx bundle, which is already compiled; give the .onnx file instead"},
    {0, "PK\3\4",
     "a zip archive, such as a PyTorch checkpoint or a .npz file; give the .onnx file, which "
     "torch.onnx.export makes"},
    {0, "\200\2", PICKLE},
    {0, "\200\3", PICKLE},
    {0, "\200\4", PICKLE},
    {0, "\200\5", PICKLE},
    {4, "TFL3", "a TensorFlow Lite (TFLite) model; convert it with tf2onnx"},
    {0, "\10\1\22", "a TensorFlow SavedModel; convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; give the .onnx file that it was made from"},
    {0, "\211HDF", "an HDF5 file, such as a Keras model; convert it with tf2onnx"},
    {0, "GGUF", "a GGUF file; export the original model to ONNX"},
    {8, "{\"", "a safetensors file, which holds only weights; export the whole model to ONNX"},
    {0, "\223NUMPY", "a NumPy array; check the order of the arguments and the file's extension"},
    {0, "\211PNG", PICTURE},
    {0, "\377\330\377", PICTURE},
    {0, "GIF8", PICTURE},
};

static const char *match(const struct signature *signatures, int count, const uint8_t *bytes,
                         size_t size)
{
    for (int i = 0; i < count; i++) {
        const size_t length = strlen(signatures[i].magic);
        if (size >= signatures[i].offset + length &&
            memcmp(bytes + signatures[i].offset, signatures[i].magic, length) == 0)
            return signatures[i].description;
    }
    return NULL;
}

static bool is_text(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size && i < SAMPLED_BYTES; i++)
        if (iscntrl(bytes[i]) && !isspace(bytes[i]))
            return false;
    return size > 0;
}

/* In either case, after any white space and byte order mark. */
static bool begins_with_words(const uint8_t *bytes, size_t size, const char *words)
{
    static const char byte_order_mark[] = "\357\273\277";
    size_t first = strlen(byte_order_mark);
    if (size < first || memcmp(bytes, byte_order_mark, first) != 0)
        first = 0;
    while (first < size && isspace(bytes[first]))
        first++;
    return size - first >= strlen(words) &&
           strncasecmp((const char *)bytes + first, words, strlen(words)) == 0;
}

const char *describe_failed_download(const uint8_t *bytes, size_t size)
{
    static const char *const markup[] = {"<!doctype", "<html", "<head>", "<?xml", "<!-- "};
    for (int i = 0; i < COUNT_OF(markup); i++)
        if (begins_with_words(bytes, size, markup[i]))
            return "an HTML page; download the raw file rather than the page about it";
    if (begins_with_words(bytes, size, "version https://git-lfs"))
        return "a Git LFS pointer; fetch the real file with `git lfs pull`, or download it "
               "directly";
    return NULL;
}

const char *describe_stand_in(const uint8_t *bytes, size_t size)
{
    const char *description = describe_failed_download(bytes, size);
    return description ? description : match(archives, COUNT_OF(archives), bytes, size);
}

const char *describe_foreign_file(const uint8_t *bytes, size_t size)
{
    const char *description = describe_stand_in(bytes, size);
    if (description)
        return description;
    if (is_text(bytes, size))
        return "text, such as a server's error message or a configuration; read what it says, and "
               "give the binary file";
    return match(other_kinds, COUNT_OF(other_kinds), bytes, size);
}
