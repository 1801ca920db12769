#include "base/format.h"

#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct output {
    char *text;
    size_t room;
    size_t length; /* with what did not fit */
};

static void put_character(struct output *out, char c)
{
    if (out->length < out->room)
        out->text[out->length] = c;
    out->length++;
}

static void put(struct output *out, const char *piece, size_t length)
{
    if (out->length < out->room) {
        const size_t left = out->room - out->length;
        memcpy(out->text + out->length, piece, length < left ? length : left);
    }
    out->length += length;
}

static void put_number(struct output *out, int64_t number)
{
    char digits[20];
    int count = 0;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        digits[count++] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (number < 0)
        put_character(out, '-');
    while (count > 0)
        put_character(out, digits[--count]);
}

/* A negative `most` sets no limit. */
static void put_string(struct output *out, const char *string, int most)
{
    string = string ? string : "(null)";
    const char *end = most < 0 ? string + strlen(string) : memchr(string, 0, (size_t)most);
    put(out, string, end ? (size_t)(end - string) : (size_t)most);
}

/* `c` follows a percent sign. Returns the length of the conversion there, or 0 for a rare one. */
static size_t convert(struct output *out, const char *c, va_list *args)
{
    if (*c == 's') {
        put_string(out, va_arg(*args, const char *), -1);
    } else if (*c == 'd') {
        put_number(out, va_arg(*args, int));
    } else if (*c == 'c') {
        put_character(out, (char)va_arg(*args, int));
    } else if (strncmp(c, PRId64, strlen(PRId64)) == 0) {
        put_number(out, va_arg(*args, int64_t));
        return strlen(PRId64);
    } else if (strncmp(c, ".*s", strlen(".*s")) == 0) {
        const int most = va_arg(*args, int);
        put_string(out, va_arg(*args, const char *), most);
        return strlen(".*s");
    } else {
        return 0;
    }
    return 1;
}

static bool put_all(struct output *out, const char *format, va_list *args)
{
    while (*format) {
        if (*format != '%') {
            put_character(out, *format++);
            continue;
        }
        const size_t length = convert(out, format + 1, args);
        if (length == 0)
            return false;
        format += 1 + length;
    }
    return true;
}

/* Flat, so that `out` stays in registers. */
__attribute__((flatten)) int format_text(char *text, size_t size, const char *format, va_list args)
{
    struct output out = {text, size - 1, 0};
    va_list own;
    va_copy(own, args);
    const bool is_done = put_all(&out, format, &own);
    va_end(own);
    if (!is_done)
        return vsnprintf(text, size, format, args);
    text[out.length < out.room ? out.length : out.room] = '\0';
    return out.length <= INT_MAX ? (int)out.length : -1;
}
