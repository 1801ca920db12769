/* The kernels' times, for `bench --profile` and `--trace`. The model must be profiling. */
#ifndef CLI_COMMANDS_BENCH_PROFILE_H
#define CLI_COMMANDS_BENCH_PROFILE_H

#include "cli/model.h"

/* Appends one object for each launch to `rows`, with the median time of `runs` runs. */
bool measure_profile(struct cli *cli, struct model *model, int runs, cJSON *rows);
void print_profile(struct cli *cli, const cJSON *rows);
/* Runs the model, and writes that run's timeline in the Trace Event Format. */
bool write_trace(struct cli *cli, struct model *model, const char *path);

#endif
