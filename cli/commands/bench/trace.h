/* A profiled run as a timeline, for `bench --trace`. */
#ifndef CLI_COMMANDS_BENCH_TRACE_H
#define CLI_COMMANDS_BENCH_TRACE_H

#include "cli/model.h"

/* Writes the session's last run in the Trace Event Format. The session must be profiling. */
bool write_trace(struct cli *cli, struct model *model, const char *path);

#endif
