/* Pictures as tensors: floats from 0 to 1 or integers from 0 to 255, channels first or last. */
#ifndef CLI_FORMATS_PICTURE_H
#define CLI_FORMATS_PICTURE_H

#include "cli/tensor.h"

#define PICTURE_FORMATS "PNG, JPEG, BMP, GIF"

bool is_picture(struct bytes file);
/* Fits the picture to the port's layout, channels and size. `path` is for notices. */
bool picture_decode(struct cli *cli, const char *path, struct bytes file,
                    const struct host_tensor *port, struct host_tensor *tensor);
bool picture_encode(struct cli *cli, const struct host_tensor *tensor, struct bytes *png);

#endif
