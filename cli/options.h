/* Parses and explains the options. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "cli/cli.h"

/* The subcommands, as bits. */
enum {
    FOR_COMPILE = 1,
    FOR_RUN = 2,
    FOR_BENCH = 4,
    FOR_CHECK = 8,
    FOR_INSPECT = 16,
    FOR_DEVICES = 32,
    FOR_CACHE = 64
};

/* `words` follow the subcommand, and end with NULL. */
bool parse_arguments(struct cli *cli, unsigned command, char **words);
void print_options(struct cli *cli, unsigned command);

/* The libraries' messages name an option as `keep_fp32`. This makes that --keep-fp32. */
const char *spell_flags(struct cli *cli, const char *message);
/* The same for `cli->err`. An option that it asks for is shown with its input: --bind axes=FILE. */
void spell_error(struct cli *cli);

#endif
