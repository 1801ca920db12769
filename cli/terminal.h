/* All that the command prints. Names from a model can hold anything, so control characters and
 * bytes that are not UTF-8 are always shown as escapes. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include "cli/progress.h"

/* To standard output. */
void print_line(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
void print_blank_line(struct cli *cli);
void print_json_text(struct cli *cli, const char *text);

/* To standard error. */
void print_notice(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
void print_notices(struct cli *cli, const struct notices *notices);
/* Shows `cli->err`. It allocates nothing. */
void show_error(struct cli *cli);

/* Such as "97.8 MB". */
const char *bytes_text(struct cli *cli, double bytes);
/* "s", unless the count is 1. */
const char *plural(int64_t count);

#endif
