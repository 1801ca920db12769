/* Splits the text form into words, signs and literals. */
#ifndef IR_TEXT_SCAN_H
#define IR_TEXT_SCAN_H

#include "base/error.h"
#include "ir/dtype.h"

/* Every function first skips blanks and comments, and inside brackets also line ends. Those named
 * `accept` take nothing if what they look for is not next; those named `expect` then fail. */
struct scanner {
    struct arena *arena; /* holds names and strings */
    struct error *err;
    const char *next;
    int open_brackets;
};

char scan_peek(struct scanner *s);
void scan_skip_line_ends(struct scanner *s);
/* Sets the error to "expected `wanted`, found ...". */
void scan_complain(struct scanner *s, const char *wanted);
#define scan_fail(s, wanted) (scan_complain(s, wanted), false)

/* A word matches only a whole identifier. */
bool accept_token(struct scanner *s, const char *token);
bool expect_token(struct scanner *s, const char *token);
/* NULL if there is none. */
const char *accept_identifier(struct scanner *s);
bool accept_type(struct scanner *s, enum dtype *type);
bool expect_quoted(struct scanner *s, const char **text);
/* What follows a '%'. */
bool expect_value_name(struct scanner *s, const char **name);

/* Index, f32 or bool by the look of the next literal; TYPE_COUNT if none is next. */
enum dtype scan_literal_type(struct scanner *s);
/* Fails if an integer type cannot hold the literal. */
bool expect_scalar(struct scanner *s, enum dtype type, union scalar *x);

#endif
