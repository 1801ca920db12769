/* Paths and files. */
#ifndef PROVIDER_SUPPORT_FILES_H
#define PROVIDER_SUPPORT_FILES_H

#include "base/os/files.h"
#include "provider/support/scope.h"

/* So that it still holds after the application changes its working folder. */
const char *absolute_path(const struct scope *s, const char *path);
/* As UTF-8. ONNX Runtime's paths are UTF-16 on Windows. */
const char *path_from_ort(const struct scope *s, const ORTCHAR_T *path);
const ORTCHAR_T *path_for_ort(const struct scope *s, const char *path);
/* NULL if the graph's model is in memory. */
const char *model_path_of(const struct scope *s, const OrtGraph *g);
/* `location` in the folder of `path`. NULL if it is absolute or has a "..", as a model may not
 * reach outside its folder. */
const char *path_beside(const struct scope *s, const char *path, const char *location);

bool write_at(os_file file, const void *data, size_t bytes, size_t offset);
/* Takes what os_map() or os_hold() gave, even NULL, and unmaps it when the scope ends. */
const void *keep_mapped(const struct scope *s, const void *start, size_t bytes);
/* Whether a file has not been written to between two looks at it. */
bool is_unchanged(const struct os_status *then, const struct os_status *now);
/* An old file is replaced only once the new one is whole. */
void write_file(const struct scope *s, const char *path, const void *data, size_t bytes);

#endif
