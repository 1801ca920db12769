/* NumPy's .npz format: a zip archive of .npy files. */
#ifndef CLI_FORMATS_NPZ_H
#define CLI_FORMATS_NPZ_H

#include "base/files.h"

#define ZIP_MAGIC "PK\3\4"

struct npz_array {
    const char *name;
    struct bytes npy;
};

struct npz_list LIST_OF(struct npz_array);

/* Unpacks every member of the archive into the arena. On success there is at least one. */
bool npz_unpack(struct arena *arena, struct bytes file, struct npz_list *arrays, struct error *err);

#endif
