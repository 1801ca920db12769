/* A profiled run as a timeline, for `bench --trace`. */
#ifndef CLI_COMMANDS_TRACE_H
#define CLI_COMMANDS_TRACE_H

#include "cli/model.h"

/* Writes the last run of the model's session, which profiles, in the Trace Event Format. */
bool write_trace(struct cli *cli, struct model *model, const char *path);

#endif
