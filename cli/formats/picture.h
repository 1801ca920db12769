/* Pictures as tensors: floats from 0 to 1 or integers from 0 to 255, channels first or last. */
#ifndef CLI_FORMATS_PICTURE_H
#define CLI_FORMATS_PICTURE_H

#include "base/files.h"
#include "frontend/host_tensor.h"

#define PICTURE_FORMATS "PNG, JPEG, BMP, GIF"

bool is_picture(struct bytes file);
/* Fits the picture to the port's layout, channels and size. `path` is for notices. */
bool picture_decode(struct arena *arena, const char *path, struct bytes file,
                    const struct host_tensor *port, struct host_tensor *tensor,
                    struct notices *notices, struct error *err);
bool picture_encode(struct arena *arena, const struct host_tensor *tensor, struct bytes *png,
                    struct notices *notices, struct error *err);

#endif
