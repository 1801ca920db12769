#include "cli/terminal.h"

#include "base/os/console.h"

enum {
    NOT_UTF8 = -1
};

enum style {
    ONE_LINE,
    MANY_LINES,
    JSON_TEXT
};

/* The code point that starts `text`, or NOT_UTF8 for one stray byte. */
static int32_t decode(const unsigned char *text, int *length)
{
    static const int32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *length = 1;
    if (text[0] < 0x80)
        return text[0];
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return NOT_UTF8;
    const int count = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    int32_t point = text[0] & (0x7f >> count);
    for (int i = 1; i < count; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        point = point << 6 | (text[i] & 0x3f);
    }
    if (point < least[count] || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
        return NOT_UTF8;
    *length = count;
    return point;
}

/* Controls, line separators, and the marks that reorder the text round them. */
static bool steers_terminal(int32_t point)
{
    return point < 0x20 || (point >= 0x7f && point < 0xa0) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static void put_text(FILE *stream, const char *text, enum style style)
{
    int length = 0;
    const char *unwritten = text;
    for (; *text; text += length) {
        const int32_t point = decode((const unsigned char *)text, &length);
        const bool is_layout =
            (style != ONE_LINE && point == '\n') || (style == JSON_TEXT && point == '\t');
        /* Indented, so that a name with a line break cannot pose as another message. */
        const bool indents = style == MANY_LINES && point == '\n' && text[1] != ' ';
        if (!indents && (is_layout || !steers_terminal(point)))
            continue;
        os_write_text(stream, unwritten, (size_t)(text - unwritten));
        unwritten = text + length;
        if (indents)
            (void)fputs("\n  ", stream);
        else if (style == JSON_TEXT)
            (void)fprintf(stream, "\\u%04x", point == NOT_UTF8 ? 0xfffd : (unsigned)point);
        else if (length == 1)
            (void)fprintf(stream, "\\x%02x", (unsigned char)*text);
        else
            (void)fprintf(stream, "\\u%04x", (unsigned)point);
    }
    os_write_text(stream, unwritten, (size_t)(text - unwritten));
}

static void put_line(struct cli *cli, FILE *stream, const char *text, enum style style)
{
    clear_progress(cli);
    if (stream == stderr) {
        (void)fflush(stdout);
        (void)fputs("clonx: ", stream);
    }
    put_text(stream, text, style);
    os_write_text(stream, "\n", 1);
    if (stream == stderr)
        (void)fflush(stream); /* Windows buffers it unless it is a console */
}

void print_line(struct cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    put_line(cli, stdout, arena_vprintf(cli->arena, format, args), ONE_LINE);
    va_end(args);
}

void print_blank_line(struct cli *cli)
{
    put_line(cli, stdout, "", ONE_LINE);
}

void print_json_text(struct cli *cli, const char *text)
{
    put_line(cli, stdout, text, JSON_TEXT);
}

void print_notice(struct cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    put_line(cli, stderr, arena_vprintf(cli->arena, format, args), ONE_LINE);
    va_end(args);
}

void print_notices(struct cli *cli, const struct notices *notices)
{
    for (int i = 0; i < notices->list.count; i++)
        print_notice(cli, "%s", notices->list.items[i].message);
}

void show_error(struct cli *cli)
{
    put_line(cli, stderr, cli->err->message, MANY_LINES);
}

const char *bytes_text(struct cli *cli, double bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    int unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    return arena_printf(cli->arena, "%.*f %s", unit > 0, bytes, units[unit]);
}

const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
