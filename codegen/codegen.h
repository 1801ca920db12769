/* Turns an optimised graph into a bundle: one copy of the weights and a plan for each target. */
#ifndef CODEGEN_CODEGEN_H
#define CODEGEN_CODEGEN_H

#include "base/files.h"
#include "codegen/plan/choice.h"
#include "ir/form.h"

bool codegen_check_options(const struct codegen_options *options, struct arena *arena,
                           struct error *err);

/* `observers` is NULL, or has one for each form, which sees that form after each pass that lowers
 * it for a target, as "TARGET/pass". Without them, the targets are planned side by side. The pieces
 * lie in the graphs' arena. */
bool codegen_write_bundle(const struct form_list *forms, const struct codegen_options *options,
                          const struct pass_observer *observers, struct pieces *bundle,
                          struct error *err);

#endif
