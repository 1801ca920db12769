#include "frontend/files/file_kind.h"

#include "ir/arena.h"

#include <ctype.h>
#include <string.h>

static const struct {
    size_t offset;
    const char *magic;
    const char *description;
} signatures[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer; fetch the real file with `git lfs pull`, or download it directly"},
    {0, "\211CLONX\r\n", "a clonx bundle, which is already compiled; give the .onnx file instead"},
    {0, "PK\3\4",
     "a zip archive, such as a PyTorch checkpoint; unpack it, or export the model with "
     "torch.onnx.export"},
    {0, "\200\2", "a PyTorch checkpoint or other pickle; export the model with torch.onnx.export"},
    {0, "\200\4", "a PyTorch checkpoint or other pickle; export the model with torch.onnx.export"},
    {4, "TFL3", "a TensorFlow Lite (TFLite) model; convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own .ort format; give the .onnx file that it was made from"},
    {0, "\211HDF", "an HDF5 file, such as a Keras model; convert it with tf2onnx"},
    {0, "GGUF", "a GGUF file; export the original model to ONNX"},
    {8, "{\"", "a safetensors file, which holds only weights; export the whole model to ONNX"},
    {0, "\37\213", "compressed with gzip; unpack it first"},
    {0, "\223NUMPY", "a NumPy array; check the order of the arguments and the file's extension"},
};

const char *describe_foreign_file(const uint8_t *bytes, size_t size)
{
    for (int i = 0; i < COUNT_OF(signatures); i++) {
        const size_t length = strlen(signatures[i].magic);
        if (size >= signatures[i].offset + length &&
            memcmp(bytes + signatures[i].offset, signatures[i].magic, length) == 0)
            return signatures[i].description;
    }
    size_t first = 0;
    while (first < size && isspace(bytes[first]))
        first++;
    if (first < size && bytes[first] == '<')
        return "an HTML page; download the raw file rather than the page about it";
    return NULL;
}
