#include "codegen/source/literals.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz_"

/* Each of these returns the end of what it matches at `c`; NULL if it does not, or `c` is NULL. */
static const char *skip(const char *c, const char *text)
{
    for (; c && *text; text++)
        c = *c == *text ? c + 1 : NULL;
    return c;
}

static const char *skip_some(const char *c, const char *characters)
{
    const size_t length = c ? strspn(c, characters) : 0;
    return length > 0 ? c + length : NULL;
}

static const char *either(const char *a, const char *b)
{
    return a ? a : b;
}

/* As in `in0[t1 + 8]` and `out0 + (t1 + 8)`. */
static bool match_offset(const char *c, struct literal *literal)
{
    c = skip_some(either(skip(c, "in"), skip(c, "out")), DIGITS);
    c = either(skip(c, "["), skip(c, " + ("));
    const char *start = skip(skip_some(c, LETTERS DIGITS), " + ");
    const char *end = skip_some(start, DIGITS);
    if (!end || (*end != ']' && *end != ')'))
        return false;
    *literal = (struct literal){start, (int)(end - start), LITERAL_OFFSET,
                                (int32_t)strtol(start, NULL, 10)};
    return true;
}

/* A negative number stands in brackets, which must not make its kernel's outline differ. */
static void take_brackets(struct literal *literal)
{
    if (*literal->text == '-' && literal->text[-1] == '(' &&
        literal->text[literal->length] == ')') {
        literal->text--;
        literal->length += 2;
    }
}

/* As in `* 0.5f` and `(float4)((-0.5f))`. */
static bool match_float(const char *c, struct literal *literal)
{
    const char *point =
        c[-1] == ' ' || c[-1] == '(' ? skip_some(either(skip(c, "-"), c), DIGITS) : NULL;
    if (!point || (*point != '.' && *point != 'e'))
        return false;
    char *suffix = NULL;
    const float value = strtof(c, &suffix);
    *literal = (struct literal){c, (int)(suffix - c) + 1, LITERAL_FLOAT, 0};
    memcpy(&literal->number, &value, sizeof value);
    return *suffix == 'f';
}

/* An operand of wrapping arithmetic, as in `(uint)5` and `as_uint4((int4)((-5)))`. */
static bool match_integer(const char *c, struct literal *literal)
{
    const char *vector = skip(skip_some(skip(c, "uint"), DIGITS), "((int");
    c = either(skip(c, "uint)"), skip(skip_some(vector, DIGITS), ")("));
    const char *start = skip(c, "(-") ? c + 1 : c;
    const char *end = skip_some(either(skip(start, "-"), start), DIGITS);
    if (!end || !strchr(" );", *end))
        return false;
    *literal = (struct literal){start, (int)(end - start), LITERAL_INTEGER,
                                (int32_t)strtol(start, NULL, 10)};
    return true;
}

/* A driver may divide by a literal more quickly. Returns the last character of that, or else `c`.
 */
static const char *skip_divisor(const char *c)
{
    const char *start = skip(c, "/ ");
    start = either(skip(skip_some(skip(start, "(float"), DIGITS), ")("), start);
    const char *end = skip_some(either(skip(start, "(-"), start), DIGITS);
    return end ? end - 1 : c;
}

static bool match_literal(const char *c, struct literal *literal)
{
    if (*c == 'i' || *c == 'o')
        return match_offset(c, literal);
    return *c == 'u' ? match_integer(c, literal) : match_float(c, literal);
}

/* Skips to what may start a literal or a division, judging by its neighbours. */
static const char *next_candidate(const char *c)
{
    enum {
        OTHER,
        STOP,
        NUMBER,
        WORD
    };
    static const unsigned char kinds[UCHAR_MAX + 1] = {
        [0] = STOP,     ['/'] = STOP,   ['-'] = NUMBER, ['0'] = NUMBER,
        ['1'] = NUMBER, ['2'] = NUMBER, ['3'] = NUMBER, ['4'] = NUMBER,
        ['5'] = NUMBER, ['6'] = NUMBER, ['7'] = NUMBER, ['8'] = NUMBER,
        ['9'] = NUMBER, ['i'] = WORD,   ['o'] = WORD,   ['u'] = WORD};
    for (;; c++) {
        const int kind = kinds[(unsigned char)*c];
        if (kind == OTHER)
            continue;
        if (kind == STOP || (kind == NUMBER ? c[-1] == ' ' || c[-1] == '('
                                            : c[1] == 'n' || c[1] == 'u' || c[1] == 'i'))
            return c;
    }
}

const char *find_literals(struct arena *arena, const struct launch *launch,
                          struct literal_list *literals)
{
    struct writer outline = {.arena = arena};
    writer_printf(&outline, "%d %d %s", launch->group_size, launch->any_group_size,
                  launch->attribute);
    const char *copied = launch->definition;
    for (const char *c = launch->body; *(c = next_candidate(c)); c++) {
        if (*c == '/') {
            c = skip_divisor(c);
            continue;
        }
        struct literal literal;
        if (!match_literal(c, &literal))
            continue;
        take_brackets(&literal);
        list_push(arena, literals, literal);
        writer_printf(&outline, "%.*s@%d", (int)(literal.text - copied), copied, (int)literal.kind);
        copied = literal.text + literal.length;
        c = copied - 1;
    }
    writer_append(&outline, copied);
    return writer_text(&outline);
}

struct launch replace_literals(struct arena *arena, const struct launch *launch,
                               const struct literal_list *literals, const int *argument_of,
                               int count)
{
    struct launch result = *launch;
    for (int i = 0; i < count; i++)
        result.parameter_text =
            arena_printf(arena, "%s,\n    const int varied%d", result.parameter_text, i);
    struct writer text = {.arena = arena};
    const char *opening = launch->definition + 1 + strlen(launch->parameter_text);
    writer_printf(&text, "(%s%.*s", result.parameter_text, (int)(launch->body - opening), opening);
    const size_t body_start = text.length;
    const char *copied = launch->body;
    for (int i = 0; i < literals->count; i++) {
        const struct literal *literal = &literals->items[i];
        if (argument_of[i] < 0)
            continue;
        writer_printf(&text, "%.*s", (int)(literal->text - copied), copied);
        if (literal->kind == LITERAL_OFFSET)
            writer_printf(&text, "varied%d + ", argument_of[i]);
        else
            writer_printf(&text, "(as_%s(varied%d))",
                          literal->kind == LITERAL_FLOAT ? "float" : "int", argument_of[i]);
        copied = literal->text + (literal->kind == LITERAL_OFFSET ? 0 : literal->length);
    }
    writer_append(&text, copied);
    result.definition = writer_text(&text);
    result.body = result.definition + body_start;
    return result;
}
