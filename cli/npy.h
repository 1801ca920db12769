/* NumPy's .npy format. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "cli/tensor.h"

#define NPY_MAGIC "\223NUMPY"

/* Any version, order and byte order. */
bool npy_decode(struct arena *arena, struct bytes file, struct host_tensor *tensor,
                struct error *err);
/* Any type but bf16, which the format lacks. */
struct bytes npy_encode(struct arena *arena, const struct host_tensor *tensor);

#endif
