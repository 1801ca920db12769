/* Reads a tensor from a file in any of the formats, which the file's first bytes tell apart.
 * Messages name the file. */
#ifndef CLI_FORMATS_TENSOR_FILE_H
#define CLI_FORMATS_TENSOR_FILE_H

#include "base/files.h"
#include "frontend/host_tensor.h"

/* Reads a .npy, .npz or .pb file, with the type and shape that it has there. */
bool read_tensor(struct arena *arena, const char *path, struct host_tensor *tensor,
                 struct error *err);
/* The same for an ONNX test's file. `kind` is "input", or "output", which may hold strings. */
bool read_stored_tensor(struct arena *arena, const char *path, const char *kind,
                        struct host_tensor *tensor, struct error *err);
/* Converts a tensor that came from `path` to the port's type, with a notice. */
bool match_type(struct arena *arena, const char *path, const struct host_tensor *port,
                struct host_tensor *tensor, struct notices *notices, struct error *err);
/* Decodes the contents of one of those files, or of a picture, and gives it the port's type. Only a
 * picture is fitted to the port's shape. */
bool decode_tensor_for(struct arena *arena, const char *path, struct bytes contents,
                       const struct host_tensor *port, struct host_tensor *tensor,
                       struct notices *notices, struct error *err);

#endif
