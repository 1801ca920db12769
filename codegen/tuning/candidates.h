/* The schedules that are worth trying on a kernel. */
#ifndef CODEGEN_TUNING_CANDIDATES_H
#define CODEGEN_TUNING_CANDIDATES_H

#include "codegen/templates/template.h"
#include "codegen/tuning/isolate.h"

/* All fit the workload, which is left as it was. The result is in `arena`. */
struct candidates list_candidates(struct graph *g, const struct workload *workload,
                                  const struct target *target, struct arena *arena);
/* The position of a schedule that is given as text, or -1. */
int find_candidate(const struct candidates *candidates, const char *text);

#endif
