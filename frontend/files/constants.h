/* Normalises the rarer ways in which a file may store its constants. */
#ifndef FRONTEND_FILES_CONSTANTS_H
#define FRONTEND_FILES_CONSTANTS_H

#include "frontend/files/protobuf.h"

/* Makes every sparse constant dense, and drops a constant that only repeats an earlier one of its
 * name. So nothing else needs to know of either. The source is for external data. */
bool tidy_constants(struct arena *arena, const struct onnx_source *source, Onnx__ModelProto *model,
                    struct error *err);

#endif
