#include "base/glob.h"

#include <stdio.h>
#include <string.h>
#include <wctype.h>

static unsigned char take_character(const char **glob)
{
    *glob += (*glob)[0] == '\\' && (*glob)[1];
    return (unsigned char)*(*glob)++;
}

/* One member of a set: a character, a range, or a class such as [:digit:]. */
static bool take_member(const char **glob, unsigned char c)
{
    char class[16];
    int length = 0;
    if (sscanf(*glob, "[:%15[a-z]:]%n", class, &length) == 1 && length > 0) {
        *glob += length;
        return c < 0x80 && iswctype(c, wctype(class));
    }
    const unsigned char first = take_character(glob);
    if ((*glob)[0] != '-' || (*glob)[1] == ']' || !(*glob)[1])
        return c == first;
    ++*glob;
    return c <= take_character(glob) && c >= first;
}

/* Matches one character, and steps over that part of the pattern. */
static bool take_item(const char **glob, unsigned char c)
{
    if (**glob == '[') {
        const bool is_negated = (*glob)[1] == '!' || (*glob)[1] == '^';
        const char *first = *glob + 1 + is_negated;
        const char *at = first;
        bool is_member = false;
        while (*at && (*at != ']' || at == first))
            is_member |= take_member(&at, c);
        if (*at) {
            *glob = at + 1;
            return is_member != is_negated;
        }
    }
    const bool is_wild = **glob == '?';
    return take_character(glob) == c || is_wild;
}

/* Only the last star ever needs to take more of the name. */
bool glob_matches(const char *glob, const char *name)
{
    const char *after_star = NULL;
    const char *untaken = NULL;
    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            untaken = name;
        } else if (*glob && take_item(&glob, (unsigned char)*name)) {
            name++;
        } else if (after_star) {
            glob = after_star;
            name = ++untaken;
        } else {
            return false;
        }
    }
    return !glob[strspn(glob, "*")];
}
