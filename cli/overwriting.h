/* Keeps a command from writing over a file that it reads. */
#ifndef CLI_OVERWRITING_H
#define CLI_OVERWRITING_H

#include "cli/cli.h"

/* Fails if the path leads, by any spelling or link, to a file that the command line gives to be
 * read, or to external data of one. write_file() checks this; call it sooner to save work. */
bool check_may_write(struct cli *cli, const char *path);
/* The same for what --dump-ir may replace in its folder, which may be NULL. The library writes
 * those files, and it knows only what it reads itself. */
bool check_may_dump(struct cli *cli, const char *folder);

#endif
