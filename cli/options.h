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
    FOR_DEVICES = 32
};

/* `words` follow the subcommand, and end with NULL. */
bool parse_arguments(struct cli *cli, unsigned command, char **words);
void print_options(struct cli *cli, unsigned command);

#endif
