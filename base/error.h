/* A failure's message, in a buffer that the caller owns. It gains context on the way up. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/arena.h"

#include <stdbool.h>

struct error {
    char message[4096];
};

void error_format(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Puts "context: " in front of the message. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Both are false, so that a failing function can end with `return error_set(...)`. */
#define error_set(...) (error_format(__VA_ARGS__), false)
#define error_wrap(...) (error_prefix(__VA_ARGS__), false)

#endif
