/* Shows how matrix units have fared on a device. */
#ifndef CLI_COMMANDS_COMMON_TRIALS_H
#define CLI_COMMANDS_COMMON_TRIALS_H

#include "cli/json.h"

struct cli;

/* A line, after `label`, for each of the "trials" of a model's or a device's description. */
void print_trials(struct cli *cli, const char *label, const cJSON *description);

#endif
