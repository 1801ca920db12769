/* Turns the frontend's graph into one whose nodes are each a kernel. */
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "ir/form.h"
#include "ir/verify.h"
#include "passes/passes.h"

/* Fails if a glob of `kept_in_fp32` matches no node in any form. */
bool check_kept_nodes(const struct form_list *forms, const struct pass_options *options,
                      struct error *err);
/* Whether choose_precision() has leave to round anything, once widen_halves() has run. */
bool may_round(const struct graph *g);
/* Verifies the graph before the first pass and after each. `observer` may be NULL. */
bool run_pipeline(struct graph *g, const struct pass_options *options,
                  const struct pass_observer *observer, struct error *err);

#endif
