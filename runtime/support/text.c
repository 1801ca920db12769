#include "runtime/support/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct clx_text *text, size_t extra)
{
    if (text->data && extra < text->capacity - text->length)
        return true;
    const size_t capacity = 2 * (text->length + extra) + 64;
    char *data = realloc(text->data, capacity);
    if (!data)
        return false;
    text->data = data;
    text->capacity = capacity;
    return true;
}

void clx_vprint(struct clx_text *text, const char *format, va_list args)
{
    va_list copy;
    va_copy(copy, args);
    const int length = vsnprintf(NULL, 0, format, copy);
    va_end(copy);
    if (text->failed || length < 0 || !reserve(text, (size_t)length)) {
        text->failed = true;
        return;
    }
    (void)vsnprintf(text->data + text->length, (size_t)length + 1, format, args);
    text->length += (size_t)length;
}

void clx_print(struct clx_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    clx_vprint(text, format, args);
    va_end(args);
}

void clx_replace_all(struct clx_text *text, const char *find, const char *replacement)
{
    struct clx_text result = {.failed = text->failed};
    const char *rest = clx_text_string(text);
    for (const char *at = strstr(rest, find); at; at = strstr(rest, find)) {
        clx_print(&result, "%.*s%s", (int)(at - rest), rest, replacement);
        rest = at + strlen(find);
    }
    clx_print(&result, "%s", rest);
    free(text->data);
    *text = result;
}

const char *clx_text_string(const struct clx_text *text)
{
    return text->data ? text->data : "";
}

bool clx_has_word(const char *list, const char *word)
{
    while (*list) {
        const size_t length = strcspn(list, " ");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
        list += length + strspn(list + length, " ");
    }
    return false;
}

void clx_json_raw(struct clx_text *json, const char *key, const char *value)
{
    if (json->length > 0 && !strchr("[{:", json->data[json->length - 1]))
        clx_print(json, ",");
    if (key)
        clx_print(json, "\"%s\":", key);
    clx_print(json, "%s", value);
}

/* The length of the UTF-8 sequence at `s`, or 0 if it is malformed. */
static int sequence_length(const unsigned char *s)
{
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = 0;
    while (s[0] & (0x80U >> length))
        length++;
    if (length == 0)
        return 1;
    if (length == 1 || length > 4)
        return 0;
    uint32_t code = s[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least_code[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void clx_json_string(struct clx_text *json, const char *key, const char *value)
{
    clx_json_raw(json, key, "\"");
    while (*value) {
        const unsigned char *bytes = (const unsigned char *)value;
        const int length = sequence_length(bytes);
        if (length == 0)
            clx_print(json, "\\ufffd");
        else if (*bytes < ' ')
            clx_print(json, "\\u%04x", *bytes);
        else
            clx_print(json, "%s%.*s", strchr("\"\\", *value) ? "\\" : "", length, value);
        value += length ? length : 1;
    }
    clx_print(json, "\"");
}

void clx_json_integer(struct clx_text *json, const char *key, int64_t value)
{
    clx_json_raw(json, key, "");
    clx_print(json, "%" PRId64, value);
}
