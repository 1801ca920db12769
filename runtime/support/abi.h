/* Passes structs and JSON across the C API. The caller may have been compiled with an older or a
 * newer header, so its structs may be shorter or longer than ours. Their first field gives their
 * size. */
#ifndef RUNTIME_SUPPORT_ABI_H
#define RUNTIME_SUPPORT_ABI_H

#include "runtime/support/error.h"

/* `theirs` may be NULL, for all defaults. */
clonx_error *clx_import_struct(void *ours, size_t bytes, const void *theirs);
clonx_error *clx_export_struct(void *theirs, const void *ours, size_t bytes);
clonx_error *clx_check_flags(uint64_t flags, uint64_t known);
/* Hands the text's memory to the caller. */
clonx_error *clx_export_json(struct clx_text *text, char **json);

#endif
