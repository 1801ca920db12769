#include "ir/text/scan.h"

#include "ir/text/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void skip_blanks(struct scanner *s, bool line_ends_too)
{
    for (;;) {
        s->next += strspn(s->next, line_ends_too ? " \t\r\n" : " \t\r");
        if (*s->next != '#')
            return;
        s->next += strcspn(s->next, "\n");
    }
}

char scan_peek(struct scanner *s)
{
    skip_blanks(s, s->open_brackets > 0);
    return *s->next;
}

void scan_skip_line_ends(struct scanner *s)
{
    skip_blanks(s, true);
}

void scan_complain(struct scanner *s, const char *wanted)
{
    const char first = scan_peek(s);
    const size_t length = strcspn(s->next, "\r\n");
    if (first == '\0' || first == '\n')
        error_format(s->err, "expected %s, found the end of the %s", wanted,
                     first ? "line" : "text");
    else
        error_format(s->err, "expected %s, found '%.*s'", wanted, length < 24 ? (int)length : 24,
                     s->next);
}

static bool starts_with_token(const char *text, const char *token)
{
    const size_t length = strlen(token);
    return strncmp(text, token, length) == 0 &&
           (text_identifier_length(token) == 0 || text_identifier_length(text) == length);
}

bool accept_token(struct scanner *s, const char *token)
{
    if (scan_peek(s) != token[0] || !starts_with_token(s->next, token))
        return false;
    s->next += strlen(token);
    s->open_brackets += (token[0] == '(' || token[0] == '[') - (token[0] == ')' || token[0] == ']');
    return true;
}

bool expect_token(struct scanner *s, const char *token)
{
    return accept_token(s, token) || scan_fail(s, arena_printf(s->arena, "'%s'", token));
}

static const char *take(struct scanner *s, size_t length)
{
    s->next += length;
    return arena_printf(s->arena, "%.*s", (int)length, s->next - length);
}

const char *accept_identifier(struct scanner *s)
{
    const size_t length = scan_peek(s) ? text_identifier_length(s->next) : 0;
    return length > 0 ? take(s, length) : NULL;
}

bool accept_type(struct scanner *s, enum dtype *type)
{
    for (*type = 0; *type < TYPE_COUNT; (*type)++)
        if (accept_token(s, dtype_name(*type)))
            return true;
    return false;
}

/* The character after a backslash, or 0 if the escape is invalid. */
static char take_escape(struct scanner *s)
{
    const char *at = s->next;
    if (at[0] == '"' || at[0] == '\\')
        return *s->next++;
    if (at[0] != 'x' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
        return 0;
    s->next += 3;
    const char digits[] = {at[1], at[2], 0};
    return (char)strtol(digits, NULL, 16);
}

bool expect_quoted(struct scanner *s, const char **text)
{
    if (!accept_token(s, "\""))
        return scan_fail(s, "a string");
    char *out = arena_alloc(s->arena, strcspn(s->next, "\n") + 1);
    *text = out;
    while (*s->next != '"') {
        if (*s->next == '\0' || *s->next == '\n')
            return error_set(s->err, "a string has no closing quote");
        char c = *s->next++;
        if (c == '\\')
            c = take_escape(s);
        if (!c)
            return error_set(s->err, "a string has an invalid escape; use \\\", \\\\ or \\xNN");
        *out++ = c;
    }
    s->next++;
    return true;
}

bool expect_value_name(struct scanner *s, const char **name)
{
    if (!accept_token(s, "%"))
        return scan_fail(s, "a value, such as %x");
    size_t length = 0;
    while (isalnum((unsigned char)s->next[length]) || s->next[length] == '_' ||
           s->next[length] == '.')
        length++;
    *name = take(s, length);
    return length > 0 || scan_fail(s, "a name after '%'");
}

enum dtype scan_literal_type(struct scanner *s)
{
    const bool negative = scan_peek(s) == '-';
    const char *at = s->next + negative;
    if (!negative && (starts_with_token(at, "true") || starts_with_token(at, "false")))
        return TYPE_BOOL;
    if (starts_with_token(at, "inf") || starts_with_token(at, "nan"))
        return TYPE_F32;
    const size_t digits = strspn(at, "0123456789");
    if (digits == 0)
        return TYPE_COUNT;
    return at[digits] == '.' || at[digits] == 'e' ? TYPE_F32 : TYPE_INDEX;
}

static bool take_integer(struct scanner *s, enum dtype type, union scalar *x)
{
    const char *start = s->next;
    char *end = NULL;
    errno = 0;
    x->i = type == TYPE_U64 ? (int64_t)strtoull(start, &end, 10) : strtoll(start, &end, 10);
    const bool out_of_range = errno != 0 || (dtype_is_unsigned(type) && *start == '-');
    if (out_of_range || scalar_narrow(type, *x).i != x->i)
        return error_set(s->err, "%.*s does not fit in %s", (int)(end - start), start,
                         dtype_name(type));
    s->next = end;
    return true;
}

bool expect_scalar(struct scanner *s, enum dtype type, union scalar *x)
{
    const enum dtype look = scan_literal_type(s);
    if (type == TYPE_BOOL && look == TYPE_BOOL) {
        x->i = accept_token(s, "true");
        return x->i || expect_token(s, "false");
    }
    if (dtype_is_float(type) && (look == TYPE_F32 || look == TYPE_INDEX)) {
        char *end = NULL;
        *x = scalar_narrow(type, (union scalar){.f = strtod(s->next, &end)});
        s->next = end;
        return true;
    }
    if (look == TYPE_INDEX)
        return take_integer(s, type, x);
    return scan_fail(s, arena_printf(s->arena, "a literal of type %s", dtype_name(type)));
}
