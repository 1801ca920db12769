/* One line on standard error that the next output replaces; only on a terminal. While a step takes
 * long, as the driver's builds do, a thread adds the seconds that have passed. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "cli/cli.h"

void show_progress(struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);
void clear_progress(struct cli *cli);

#endif
