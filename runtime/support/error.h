/* Makes the errors that the C API returns. No function here that makes one returns NULL. */
#ifndef RUNTIME_SUPPORT_ERROR_H
#define RUNTIME_SUPPORT_ERROR_H

#include "runtime/include/clonx.h"
#include "runtime/support/text.h"

#ifdef __GNUC__
#define CLX_NEVER_NULL __attribute__((returns_nonnull))
#else
#define CLX_NEVER_NULL
#endif

CLX_NEVER_NULL clonx_error *clx_error(int32_t code, const char *format, ...) CLX_PRINTF(2, 3);
/* Takes ownership of the text. */
CLX_NEVER_NULL clonx_error *clx_error_from_text(int32_t code, struct clx_text *message);
/* An error with the code CLONX_RECOMPILE. The format gives the cause, and `option` (NAME=VALUE) is
 * added as the remedy. */
CLX_NEVER_NULL clonx_error *clx_recompile_error(const char *option, const char *format, ...)
    CLX_PRINTF(2, 3);
/* Puts "context: " in front of the message, and frees `cause`. */
CLX_NEVER_NULL clonx_error *clx_error_wrap(clonx_error *cause, const char *format, ...)
    CLX_PRINTF(2, 3);
CLX_NEVER_NULL clonx_error *clx_out_of_memory(void);
CLX_NEVER_NULL clonx_error *clx_null_argument(const char *function);
/* For an OpenCL status other than success. */
CLX_NEVER_NULL clonx_error *clx_driver_error(int32_t status, const char *call);

#endif
