/* Decides whether a result agrees with what was expected. */
#ifndef CLI_COMMANDS_COMMON_COMPARE_H
#define CLI_COMMANDS_COMMON_COMPARE_H

#include "cli/cli.h"

/* NULL if they agree within --rtol and --atol; else how they differ, in words. */
const char *find_difference(struct cli *cli, enum precision precision,
                            const struct host_tensor *actual, const struct host_tensor *expected);

#endif
