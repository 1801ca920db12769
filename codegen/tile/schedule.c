#include "codegen/tile/schedule.h"

#include "base/writer.h"

#include <stdlib.h>

enum {
    MOST_DIGITS = 6,
    DISTANCE_BETWEEN_TEMPLATES = 4
};

#define FIELD(name) #name, offsetof(struct schedule, name)
static const struct {
    const char *name;
    size_t offset;
} fields[] = {
    {FIELD(width)},  {FIELD(item_m)}, {FIELD(item_n)}, {FIELD(tile_m)},
    {FIELD(tile_n)}, {FIELD(tile_k)}, {FIELD(slices)}, {FIELD(stages)},
};

_Static_assert(sizeof(struct schedule) ==
                   offsetof(struct schedule, width) + COUNT_OF(fields) * sizeof(int),
               "every other field of a schedule is an int, and is listed above");

static int field_of(const struct schedule *s, int field)
{
    return *(const int *)((const char *)s + fields[field].offset);
}

static void set_field(struct schedule *s, int field, int value)
{
    *(int *)((char *)s + fields[field].offset) = value;
}

const char *schedule_to_text(struct arena *arena, const struct schedule *s)
{
    struct writer w = {.arena = arena};
    writer_append(&w, s->kind);
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (field_of(s, i) != 0)
            writer_printf(&w, " %s=%d", fields[i].name, field_of(s, i));
    }
    return writer_text(&w);
}

/* Reads one NAME=NUMBER, and moves past it. */
static bool take_field(const char **text, struct schedule *s)
{
    const size_t length = strcspn(*text, "=");
    for (int i = 0; i < COUNT_OF(fields) && (*text)[length] == '='; i++) {
        if (length != strlen(fields[i].name) || strncmp(*text, fields[i].name, length) != 0)
            continue;
        const char *number = *text + length + 1;
        const size_t digits = strspn(number, "0123456789");
        if (digits == 0 || digits > MOST_DIGITS)
            return false;
        set_field(s, i, (int)strtol(number, NULL, 10));
        *text = number + digits;
        return true;
    }
    return false;
}

bool schedule_from_text(const char *text, struct schedule *s)
{
    text += strspn(text, " ");
    const size_t length = strcspn(text, " ");
    if (length >= sizeof s->kind)
        return false;
    *s = (struct schedule){0};
    memcpy(s->kind, text, length);
    text += length;
    for (;;) {
        text += strspn(text, " ");
        if (!*text)
            return true;
        if (!take_field(&text, s))
            return false;
    }
}

double schedule_distance(const struct schedule *a, const struct schedule *b)
{
    double distance = strcmp(a->kind, b->kind) == 0 ? 0 : DISTANCE_BETWEEN_TEMPLATES;
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const int x = field_of(a, i);
        const int y = field_of(b, i);
        if (x != y)
            distance += x > 0 && y > 0 ? 3.0 * abs(x - y) / (x + y) : 1;
    }
    return distance;
}

bool next_neighbour(const struct schedule *centre, struct schedule *s)
{
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const int middle = field_of(centre, i);
        const int now = field_of(s, i);
        const bool halves = now > middle && middle % 2 == 0;
        set_field(s, i, now == middle ? 2 * middle : halves ? middle / 2 : middle);
        if (field_of(s, i) != middle)
            return true;
    }
    return false;
}
