/* clonx compile --tune */
#ifndef TUNE_TUNER_H
#define TUNE_TUNER_H

#include "cli/cli.h"
#include "compiler/tuning_file.h"

/* Searches for `--tune`'s seconds, and writes the file as it goes. */
bool tune(struct cli *cli, struct graph *g, const struct codegen_options *options,
          struct tuning_file *file);

#endif
