/* Formatting of text, which is much of the work of writing kernels. */
#ifndef BASE_FORMAT_H
#define BASE_FORMAT_H

#include "base/os/printf.h"

#include <stdarg.h>
#include <stddef.h>

/* The same as vsnprintf(), but quicker if the format has only %s, %.*s, %d, PRId64 and %c.
 * `size` is not 0. */
int format_text(char *text, size_t size, const char *format, va_list args) PRINTF_LIKE(3, 0);

#endif
