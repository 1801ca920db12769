/* Lists the schedules that the tuner may try on a kernel, by asking the table of templates. */
#ifndef CODEGEN_TUNING_CANDIDATES_H
#define CODEGEN_TUNING_CANDIDATES_H

#include "codegen/templates/template.h"
#include "codegen/tuning/isolate.h"

/* Every candidate fits the workload. The graph is left as it was, and the result is in `arena`. */
struct candidates list_candidates(struct graph *g, const struct workload *workload,
                                  const struct target *target, struct arena *arena);
/* The position of a schedule that is given as text, or -1. */
int find_candidate(const struct candidates *candidates, const char *text);

#endif
