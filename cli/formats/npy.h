/* NumPy's .npy format. */
#ifndef CLI_FORMATS_NPY_H
#define CLI_FORMATS_NPY_H

#include "base/files.h"
#include "frontend/host_tensor.h"

#define NPY_MAGIC "\223NUMPY"

/* Reads any version of the format, in C or Fortran order and in either byte order. */
bool npy_decode(struct arena *arena, struct bytes file, struct host_tensor *tensor,
                struct error *err);
/* The type itself if the format has it, else one that holds all its values. */
enum dtype npy_type_for(enum dtype type);
/* Only for a type that the format has. */
struct bytes npy_encode(struct arena *arena, const struct host_tensor *tensor);

#endif
