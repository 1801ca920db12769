#include "base/error.h"

#include <stdio.h>

void error_format_as(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->kind = kind;
    err->about = (struct concern){0};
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
    error_format_as(err, cause.kind, "%s: %s", context, cause.message);
    err->about = cause.about;
}

void error_blame_option(struct error *err, const char *option, const char *subject)
{
    error_prefix(err, "`%s`%s%s", option, subject ? " " : "", subject ? subject : "");
    if (!err->about.option)
        err->about = (struct concern){err->about.node, option, subject};
}

void notice_add(struct arena *arena, struct notices *notices, struct concern about,
                const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = arena_vprintf(arena, format, args);
    va_end(args);
    if (names_find(&notices->messages, message))
        return;
    names_set(arena, &notices->messages, message, message);
    list_push(arena, &notices->list, ((struct notice){message, about}));
}
