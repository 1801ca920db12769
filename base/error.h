/* What the compiler tells its user: one error if it fails, and any number of notices.
 *
 * A message names an option in backquotes, as clonx_compile_options does: `keep_fp32`. Python's
 * keywords have those names too, and the command turns them into its flags. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/names.h"

enum error_kind {
    ERROR_REFUSED,      /* any other failure; mostly, the model or the options are at fault */
    ERROR_UNSUPPORTED,  /* the model needs what clonx lacks, or passes one of its limits */
    ERROR_NEEDS_OPTION, /* an option must say more of the model's inputs */
    ERROR_INVALID,      /* an argument is malformed, whatever the model */
    ERROR_IO,
    ERROR_DAMAGED, /* a file is not what it should be, or not whole */
    ERROR_TOO_NEW
};

/* What a message is about, for programs. Each may be NULL. */
struct concern {
    const char *node;
    const char *option;
    const char *subject; /* of that option: an input, a dimension or a pattern */
};

/* A failure, in a buffer that the caller owns. Its message gains context on the way up. */
struct error {
    char message[4096];
    enum error_kind kind;
    struct concern about;
};

/* Starts a new error, which concerns nothing yet. */
void error_format_as(struct error *err, enum error_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define error_format(err, ...) error_format_as(err, ERROR_REFUSED, __VA_ARGS__)
/* Puts "context: " in front of the message. */
void error_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Records the option that is at fault, and puts "`option` subject: " in front of the message. */
void error_blame_option(struct error *err, const char *option, const char *subject);

/* These are all false, so that a failing function can end with `return error_set(...)`. */
#define error_set(...) (error_format(__VA_ARGS__), false)
#define error_set_as(...) (error_format_as(__VA_ARGS__), false)
#define error_wrap(...) (error_prefix(__VA_ARGS__), false)
#define error_blame(...) (error_blame_option(__VA_ARGS__), false)
#define error_of_option(err, option, subject, ...)                                                 \
    (error_format(err, __VA_ARGS__), error_blame(err, option, subject))
/* For an error that the option would cure, if it were given for `input` (which may be NULL). */
#define error_ask_for(err, name, input, ...)                                                       \
    (error_format_as(err, ERROR_NEEDS_OPTION, __VA_ARGS__), (err)->about.option = (name),          \
     (err)->about.subject = (input), false)

struct notice {
    const char *message;
    struct concern about;
};

/* All zeros is the empty list. */
struct notices {
    LIST(struct notice) list;
    struct names messages;
};

/* Does nothing if the list has that message already. */
void notice_add(struct arena *arena, struct notices *notices, struct concern about,
                const char *format, ...) PRINTF_LIKE(4, 5);

#endif
