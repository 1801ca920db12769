/* Reads a photograph's EXIF orientation: cameras store it as shot, and note which way is up. */
#ifndef CLI_FORMATS_EXIF_H
#define CLI_FORMATS_EXIF_H

#include "base/files.h"

/* From the stored picture to the upright one: mirror it, and then transpose it. */
struct orientation {
    bool mirrors_x;
    bool mirrors_y;
    bool transposes;
};

/* Of a JPEG or PNG file. All false if it has no such note, or a damaged one. */
struct orientation exif_orientation(struct bytes file);

#endif
