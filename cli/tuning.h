/* The command's side of --tune: it words the search's progress, and writes the tuning file. */
#ifndef CLI_TUNING_H
#define CLI_TUNING_H

#include "cli/cli.h"
#include "compiler/compilation.h"

bool tune_and_report(struct cli *cli, struct compilation *c);

#endif
