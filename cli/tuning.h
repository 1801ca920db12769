/* The command's side of --tune and --tuning: it reads and writes the file, and words the search's
 * progress. */
#ifndef CLI_TUNING_H
#define CLI_TUNING_H

#include "cli/cli.h"
#include "compiler/tuning_file.h"

/* With --tune, the file may be missing or empty. */
bool read_tuning_file(struct cli *cli, const char *path, struct tuning_file *file);
/* Searches for as long as --tune says, and rewrites the file as it goes. */
bool tune_graph(struct cli *cli, struct graph *g, const struct codegen_options *options,
                struct tuning_file *file);

#endif
