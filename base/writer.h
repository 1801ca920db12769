/* A string builder that keeps track of indentation. To start one, zero it and set `arena`. */
#ifndef BASE_WRITER_H
#define BASE_WRITER_H

#include "base/arena.h"

struct writer {
    struct arena *arena;
    int depth;
    char *text;
    size_t length;
    size_t capacity;
};

void writer_append(struct writer *w, const char *text);
void writer_printf(struct writer *w, const char *format, ...) PRINTF_LIKE(2, 3);
/* One whole line at the current depth. */
void writer_line(struct writer *w, const char *format, ...) PRINTF_LIKE(2, 3);
void writer_vline(struct writer *w, const char *format, va_list args) PRINTF_LIKE(2, 0);
/* Never NULL; valid until the next write. */
const char *writer_text(const struct writer *w);

#endif
