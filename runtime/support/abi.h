/* Moves structs and JSON across the C API. A caller's struct may be of another version than ours;
 * its first field gives its size. */
#ifndef RUNTIME_SUPPORT_ABI_H
#define RUNTIME_SUPPORT_ABI_H

#include "runtime/support/error.h"

/* `theirs` may be NULL, for all defaults. */
clonx_error *clx_import_struct(void *ours, size_t bytes, const void *theirs);
clonx_error *clx_export_struct(void *theirs, const void *ours, size_t bytes);
clonx_error *clx_check_flags(uint64_t flags, uint64_t known);
/* Takes over the text. */
clonx_error *clx_export_json(struct clx_text *text, char **json);

#endif
