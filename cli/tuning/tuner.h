/* clonx compile --tune */
#ifndef CLI_TUNING_TUNER_H
#define CLI_TUNING_TUNER_H

#include "cli/tuning/file.h"

/* Searches for `--tune`'s seconds, and writes the file as it goes. */
bool tune(struct cli *cli, struct graph *g, const struct codegen_options *options,
          struct tuning_file *file);

#endif
