#include "base/error.h"

#include <stdio.h>
#include <string.h>

void error_format(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void error_prefix(struct error *err, const char *format, ...)
{
    /* A long name in the context must not push the cause out of the buffer. */
    char context[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);
    const struct error cause = *err;
    error_format(err, "%s: %s", context, cause.message);
}
