#include "base/writer.h"

#include "base/format.h"

#include <string.h>

static void reserve(struct writer *w, size_t more)
{
    if (w->length + more < w->capacity)
        return;
    w->capacity = 2 * (w->length + more) + 16;
    char *larger = arena_alloc(w->arena, w->capacity);
    if (w->text)
        memcpy(larger, w->text, w->length);
    w->text = larger;
}

static void PRINTF_LIKE(2, 0) append_formatted(struct writer *w, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    reserve(w, 0);
    const size_t room = w->capacity - w->length;
    const int length = format_text(w->text + w->length, room, format, args);
    if (length > 0 && (size_t)length >= room) {
        reserve(w, (size_t)length);
        (void)format_text(w->text + w->length, (size_t)length + 1, format, again);
    }
    va_end(again);
    w->length += length > 0 ? (size_t)length : 0;
}

void writer_append(struct writer *w, const char *text)
{
    const size_t length = strlen(text);
    reserve(w, length);
    memcpy(w->text + w->length, text, length + 1);
    w->length += length;
}

void writer_printf(struct writer *w, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_formatted(w, format, args);
    va_end(args);
}

void writer_vline(struct writer *w, const char *format, va_list args)
{
    const size_t indent = w->depth > 0 ? 4 * (size_t)w->depth : 0;
    reserve(w, indent + strlen(format));
    memset(w->text + w->length, ' ', indent);
    w->length += indent;
    append_formatted(w, format, args);
    writer_append(w, "\n");
}

void writer_line(struct writer *w, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    writer_vline(w, format, args);
    va_end(args);
}

const char *writer_text(const struct writer *w)
{
    return w->text ? w->text : "";
}
