/* A string builder, with just enough to write JSON. A zeroed struct is empty. Running out of memory
 * sets `failed`, so a caller needs to check only once, at the end. */
#ifndef RUNTIME_SUPPORT_TEXT_H
#define RUNTIME_SUPPORT_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __MINGW32__
#include <stdio.h>
#define CLX_PRINTF(string, first) __attribute__((format(__MINGW_PRINTF_FORMAT, string, first)))
#elif defined __GNUC__
#define CLX_PRINTF(string, first) __attribute__((format(printf, string, first)))
#else
#define CLX_PRINTF(string, first)
#endif

struct clx_text {
    char *data; /* the caller frees it */
    size_t length;
    size_t capacity;
    bool failed;
};

void clx_print(struct clx_text *text, const char *format, ...) CLX_PRINTF(2, 3);
void clx_vprint(struct clx_text *text, const char *format, va_list args) CLX_PRINTF(2, 0);
/* `find` is not empty. */
void clx_replace_all(struct clx_text *text, const char *find, const char *replacement);
/* Never NULL. */
const char *clx_text_string(const struct clx_text *text);
/* The list has spaces between its words. */
bool clx_has_word(const char *list, const char *word);

/* Each writes a comma where one is due, then the key unless that is NULL, then the value. */
void clx_json_raw(struct clx_text *json, const char *key, const char *value);
void clx_json_string(struct clx_text *json, const char *key, const char *value);
void clx_json_integer(struct clx_text *json, const char *key, int64_t value);

#endif
