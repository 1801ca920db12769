/* A matrix unit that has not been run on real hardware must prove itself on each device. Its plan
 * carries a trial for each type of operand that the model gives it: a small bundle of one product,
 * planned as any other both for that target and for the plain one. See runtime/model/trial.c. */
#ifndef CODEGEN_BUNDLE_TRIALS_H
#define CODEGEN_BUNDLE_TRIALS_H

#include "codegen/plan/choice.h"
#include "runtime/bundle.pb-c.h"

/* `form` describes these plans of the graph. */
void add_trials(const struct graph *g, const struct plan_list *plans, Bundle__Manifest *form);

#endif
