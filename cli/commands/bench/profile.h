/* Measures each kernel's share of a run, for `bench --profile`. */
#ifndef CLI_COMMANDS_BENCH_PROFILE_H
#define CLI_COMMANDS_BENCH_PROFILE_H

#include "cli/model.h"

/* Appends one object for each launch to `rows`, with the median time of `runs` runs. It replaces
 * the model's session. */
bool measure_profile(struct cli *cli, struct model *model, const struct tensor_list *inputs,
                     int runs, cJSON *rows);
void print_profile(struct cli *cli, const cJSON *rows);

#endif
