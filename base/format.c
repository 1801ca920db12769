#include "base/format.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

struct output {
    char *text;
    size_t room;
    size_t length; /* with what did not fit */
};

static bool is_simple(const char *format)
{
    for (const char *c = strchr(format, '%'); c; c = strchr(c + 2, '%')) {
        if (c[1] != 's' && c[1] != 'd' && c[1] != 'c')
            return false;
    }
    return true;
}

static void put(struct output *out, const char *piece, size_t length)
{
    if (out->length < out->room) {
        const size_t left = out->room - out->length;
        memcpy(out->text + out->length, piece, length < left ? length : left);
    }
    out->length += length;
}

static void put_number(struct output *out, long long number)
{
    char digits[24];
    char *first = digits + sizeof digits;
    long long rest = number < 0 ? -number : number;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest > 0);
    if (number < 0)
        *--first = '-';
    put(out, first, (size_t)(digits + sizeof digits - first));
}

static void put_string(struct output *out, const char *string)
{
    string = string ? string : "(null)";
    put(out, string, strlen(string));
}

int format_text(char *text, size_t size, const char *format, va_list args)
{
    if (!is_simple(format))
        return vsnprintf(text, size, format, args);
    struct output out = {text, size - 1, 0};
    for (const char *c = strchr(format, '%'); c; c = strchr(format, '%')) {
        put(&out, format, (size_t)(c - format));
        if (c[1] == 's')
            put_string(&out, va_arg(args, const char *));
        else if (c[1] == 'd')
            put_number(&out, va_arg(args, int));
        else
            put(&out, &(char){(char)va_arg(args, int)}, 1);
        format = c + 2;
    }
    put_string(&out, format);
    text[out.length < out.room ? out.length : out.room] = '\0';
    return out.length <= INT_MAX ? (int)out.length : -1;
}
