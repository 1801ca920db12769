/* The file that ONNX Runtime has loaded a model from. Most weights lie in it just as ONNX Runtime
 * shows them, so the provider needs no copy of those. It stays mapped, and may be removed. */
#ifndef PROVIDER_GRAPH_MODEL_FILE_H
#define PROVIDER_GRAPH_MODEL_FILE_H

#include "provider/support/scope.h"

struct model_file;

/* NULL if it cannot be read. It lasts as long as the scope. */
const struct model_file *model_file_open(const struct scope *s, const char *path);
/* The elements of a tensor in the file that are these very bytes, or NULL. */
const void *model_file_find(const struct model_file *file, const void *data, size_t bytes);
/* Whether it has been written to since it was opened. */
bool model_file_has_changed(const struct model_file *file);
void model_file_evict(const struct model_file *file);

#endif
